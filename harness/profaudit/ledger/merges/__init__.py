"""The known bugs of `llvm-profdata merge` and `merge-fdata`: one TOML file each, and predictors."""
