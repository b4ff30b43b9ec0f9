---
header:
  profile-version: 1
  binary-name:     walk-arm
  binary-build-id: fb508d5db9d5f25b54b1d5447f1703f59ea3475a
  profile-flags:   [ lbr ]
  profile-origin:  perf data aggregator
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            leaf
    fid:             1
    hash:            0xFB6F3443E9354A07
    exec:            18
    nblocks:         3
    blocks:
      - bid:             0
        insns:           11
        hash:            0x6600694F86020000
        exec:            18
        succ:            [ { bid: 2, cnt: 12 }, { bid: 1, cnt: 5 } ]
      - bid:             1
        insns:           2
        hash:            0x8C2207C935C8002C
        succ:            [ { bid: 2, cnt: 5 } ]
      - bid:             2
        insns:           7
        hash:            0xECE44E83A10034
  - name:            run
    fid:             2
    hash:            0xEDA6B254CCF1C92C
    exec:            0
    nblocks:         3
    blocks:
      - bid:             0
        insns:           6
        hash:            0x6A00AB2D758B0000
        succ:            [ { bid: 1, cnt: 0 } ]
      - bid:             1
        insns:           6
        hash:            0xECAE2C68099C0018
        calls:           [ { off: 0x4, fid: 3, cnt: 18 } ]
        succ:            [ { bid: 1, cnt: 18 }, { bid: 2, cnt: 0 } ]
  - name:            'step/1'
    fid:             3
    hash:            0x59FD6AEB78357100
    exec:            18
    nblocks:         4
    blocks:
      - bid:             0
        insns:           8
        hash:            0xFF003795444D0000
        exec:            18
        succ:            [ { bid: 3, cnt: 18 }, { bid: 1, cnt: 0 } ]
      - bid:             3
        insns:           6
        hash:            0xCB53BDD24F0048
        calls:           [ { off: 0x0, fid: 1, cnt: 18 } ]
...
