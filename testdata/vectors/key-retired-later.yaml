version: 1
outputs: [/eval/workspace]
keys:
  - {key: "harness+62fad4f0+AbyhuLEqY62z+6yOdkDkWdQuklvsaZ5JP0biPBSEkG+t", role: harness}
  - {key: "observer+857288a4+Ad4PR07y/IZwljMgfkj/0MS8Bkt7yvv5IOgfksYzvU12", role: observer, not_before: 2026-01-01, not_after: 2026-06-01T13:00:00Z}
  - {key: "supervisor+c90cc4fa+AQ10hFpj8Dagb7bULl6aLWeuqs1TZD2n8hy98jBaJD+o", role: supervisor}
systems:
  - {name: mirror, at: [{hosts: [mirror.corp.test], ports: [443]}], assume: [no_relay]}
