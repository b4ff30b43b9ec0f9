"""perf2bolt's job: from branch samples to BOLT's profile. `pipeline` lists the stages."""
