---
header:
  profile-version: 1
  binary-name:     blocks
  binary-build-id: '<unknown>'
  profile-flags:   [ lbr ]
  profile-origin:  perf data aggregator
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            _start
    fid:             1
    hash:            0xD498F6D331766FE0
    exec:            301
    nblocks:         2
    blocks:
      - bid:             0
        insns:           3
        hash:            0x8F35F2830000
        exec:            301
        calls:           [ { off: 0x0, fid: 2, cnt: 2 }, { off: 0x5, fid: 2, cnt: 2 } ]
  - name:            leaf
    fid:             2
    hash:            0xA6DBA46AF08DE417
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           2
        hash:            0xE417F3AF0000
        exec:            1
  - name:            diamond
    fid:             3
    hash:            0x1CB86BE7C0744116
    exec:            1
    nblocks:         4
    blocks:
      - bid:             0
        insns:           2
        hash:            0x79000826EA2D0000
        exec:            1
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           1
        hash:            0xAE4C7982580A0004
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           2
        hash:            0x9182FB129EC50006
        succ:            [ { bid: 2, cnt: 0 }, { bid: 3, cnt: 4 } ]
      - bid:             3
        insns:           1
        hash:            0xAE16F5F3AF000A
  - name:            two_way
    fid:             4
    hash:            0xB7E98A136C17B6AF
    exec:            1
    nblocks:         4
    blocks:
      - bid:             0
        insns:           3
        hash:            0x6D000826EA2D0000
        exec:            1
        succ:            [ { bid: 1, cnt: 4 }, { bid: 2, cnt: 0 } ]
      - bid:             1
        insns:           1
        hash:            0x8B3A7982580A0006
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           1
        hash:            0xB116F5F3AF0008
  - name:            caller
    fid:             5
    hash:            0x7A8E56CBEC72C4AF
    exec:            1
    nblocks:         7
    blocks:
      - bid:             0
        insns:           1
        hash:            0xA40003CBA4360000
        exec:            1
        calls:           [ { off: 0x0, fid: 2, cnt: 2 } ]
        succ:            [ { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           2
        hash:            0xA4E2DC16A4360005
        calls:           [ { off: 0x0, fid: 2, cnt: 2 }, { off: 0x5, fid: 2, cnt: 2 } ]
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           1
        hash:            0x66A403CBA436000F
        exec:            1
        calls:           [ { off: 0x0, fid: 2, cnt: 2 } ]
        succ:            [ { bid: 3, cnt: 4 } ]
      - bid:             3
        insns:           1
        hash:            0xAEA4F87F2CB20014
        succ:            [ { bid: 4, cnt: 4 } ]
      - bid:             4
        insns:           2
        hash:            0xD9AFB129EC50016
        succ:            [ { bid: 4, cnt: 0 }, { bid: 5, cnt: 4 } ]
      - bid:             5
        insns:           1
        hash:            0x89AE3AEC011B001A
        succ:            [ { bid: 1, cnt: 0 }, { bid: 6, cnt: 4 } ]
      - bid:             6
        insns:           2
        hash:            0x829587EC26001C
        calls:           [ { off: 0x0, fid: 5, cnt: 2 } ]
  - name:            enters_caller
    fid:             6
    hash:            0xCFDEA982C2C33623
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           1
        hash:            0x3623240F0000
        exec:            1
        calls:           [ { off: 0x0, fid: 5, disc: 1, cnt: 2 } ]
  - name:            tail_calls
    fid:             7
    hash:            0xC6E8EB906A88B1A0
    exec:            1
    nblocks:         4
    blocks:
      - bid:             0
        insns:           2
        hash:            0x35A32F6BEA2D0000
        exec:            1
        calls:           [ { off: 0x2, fid: 2, cnt: 2, mis: 1 } ]
        succ:            [ { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           1
        hash:            0x1D4C94C294C20008
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           2
        hash:            0x1DAB3623240F000A
        calls:           [ { off: 0x0, fid: 2, cnt: 2 } ]
        succ:            [ { bid: 2, cnt: 0 } ]
  - name:            traps
    fid:             8
    hash:            0xA5E43C2C9E8FD09
    exec:            1
    nblocks:         5
    blocks:
      - bid:             0
        insns:           2
        hash:            0x9B000826EA2D0000
        exec:            1
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           2
        hash:            0x84CC83471F20004
        succ:            [ { bid: 3, cnt: 0 } ]
      - bid:             2
        insns:           2
        hash:            0x84CAABFAC690008
        succ:            [ { bid: 3, cnt: 4 } ]
      - bid:             3
        insns:           1
        hash:            0x74C83471F2000B
  - name:            unreachable
    fid:             9
    hash:            0xBA6BFFF9C0ED8551
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           4
        hash:            0x565EF3D40000
        exec:            1
  - name:            into_next
    fid:             10
    hash:            0xB7E98A136C17B6AF
    exec:            1
    nblocks:         2
    blocks:
      - bid:             0
        insns:           2
        hash:            0xB3002F6BEA2D0000
        exec:            1
        calls:           [ { off: 0x2, fid: 11, cnt: 2, mis: 1 } ]
        succ:            [ { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           2
        hash:            0x4CBD78EE300004
  - name:            past_lock
    fid:             11
    hash:            0xB99F30481479CE8B
    exec:            1
    nblocks:         3
    blocks:
      - bid:             0
        insns:           2
        hash:            0xC5000826EA2D0000
        exec:            1
        succ:            [ { bid: 2, cnt: 0 }, { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           1
        hash:            0xB34C92B884E70004
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           2
        hash:            0xCC98DEEE300005
  - name:            internal_call
    fid:             12
    hash:            0x9BA2DE53BB36D101
    exec:            1
    nblocks:         2
    blocks:
      - bid:             0
        insns:           2
        hash:            0xE500A9AD2DAD0000
        exec:            1
        calls:           [ { off: 0x0, fid: 0, cnt: 2 } ]
        succ:            [ { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           2
        hash:            0xE519B2E72D0007
  - name:            labelled
    fid:             13
    hash:            0x757EC0649628D8DA
    exec:            1
    nblocks:         6
    blocks:
      - bid:             0
        insns:           1
        hash:            0xA3007982580A0000
        exec:            1
        succ:            [ { bid: 1, cnt: 4 } ]
      - bid:             1
        insns:           1
        hash:            0xA3A37982580A0002
        exec:            1
        succ:            [ { bid: 2, cnt: 4 } ]
      - bid:             2
        insns:           1
        hash:            0xA3A37982580A0004
        exec:            1
        succ:            [ { bid: 3, cnt: 4 } ]
      - bid:             3
        insns:           1
        hash:            0xA3A37982580A0006
        exec:            1
        succ:            [ { bid: 4, cnt: 4 } ]
      - bid:             4
        insns:           1
        hash:            0x8BA37982580A0008
        exec:            1
        succ:            [ { bid: 5, cnt: 4 } ]
      - bid:             5
        insns:           1
        hash:            0xA316F5F3AF000A
        exec:            1
  - name:            takes_address
    fid:             14
    hash:            0xD20585417DC75645
    exec:            1
    nblocks:         1
    blocks:
      - bid:             0
        insns:           3
        hash:            0x900E11380000
        exec:            1
...
