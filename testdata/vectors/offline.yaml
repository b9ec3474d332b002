version: 1
outputs: [/eval/workspace]
keys:
  - {key: "harness+62fad4f0+AbyhuLEqY62z+6yOdkDkWdQuklvsaZ5JP0biPBSEkG+t", role: harness}
  - {key: "observer+857288a4+Ad4PR07y/IZwljMgfkj/0MS8Bkt7yvv5IOgfksYzvU12", role: observer}
  - {key: "supervisor+c90cc4fa+AQ10hFpj8Dagb7bULl6aLWeuqs1TZD2n8hy98jBaJD+o", role: supervisor}
