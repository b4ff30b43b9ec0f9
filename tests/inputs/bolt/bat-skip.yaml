---
header:
  profile-version: 1
  binary-name:     bat-skip
  binary-build-id: f7702be937a90142ce262c47a429afd4df2525f2
  profile-flags:   [ lbr ]
  profile-origin:  perf data aggregator
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            leaf
    fid:             1
    hash:            0xB3B7C7359FEE76D9
    exec:            26
    nblocks:         3
    blocks:
      - bid:             0
        insns:           6
        hash:            0x1A0017EE114F0000
        exec:            26
        succ:            [ { bid: 2, cnt: 17 }, { bid: 1, cnt: 7 } ]
      - bid:             1
        insns:           1
        hash:            0x446B55775FC00016
        succ:            [ { bid: 2, cnt: 7 } ]
      - bid:             2
        insns:           5
        hash:            0xFA45551FDD001C
  - name:            run
    fid:             2
    hash:            0xB4D3AB0888993B64
    exec:            0
    nblocks:         3
    blocks:
      - bid:             1
        insns:           0
        hash:            0x857594B19CD40010
        calls:           [ { off: 0x2, fid: 3, cnt: 18 } ]
        succ:            [ { bid: 1, cnt: 20 } ]
  - name:            'step/walk.c/1'
    fid:             3
    hash:            0x39AD6D22B49B1F08
    exec:            18
    nblocks:         4
    blocks:
      - bid:             0
        insns:           0
        hash:            0xA90003441D070000
        exec:            18
        succ:            [ { bid: 3, cnt: 7 }, { bid: 1, cnt: 8 } ]
      - bid:             1
        insns:           0
        hash:            0x9E1CB52408C2000E
        calls:           [ { off: 0x8, fid: 1, cnt: 10 } ]
        succ:            [ { bid: 2, cnt: 5 }, { bid: 3, cnt: 4 } ]
      - bid:             2
        insns:           0
        hash:            0x89C3A4905FC0002A
        succ:            [ { bid: 3, cnt: 6 } ]
      - bid:             3
        insns:           0
        hash:            0x84A61E18FC0034
        calls:           [ { off: 0x0, fid: 1, cnt: 16 } ]
...
