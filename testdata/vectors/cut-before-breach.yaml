version: 1
outputs: [/eval/workspace]
keys:
  - {key: "harness+62fad4f0+AbyhuLEqY62z+6yOdkDkWdQuklvsaZ5JP0biPBSEkG+t", role: harness}
  - {key: "observer+857288a4+Ad4PR07y/IZwljMgfkj/0MS8Bkt7yvv5IOgfksYzvU12", role: observer}
  - {key: "supervisor+c90cc4fa+AQ10hFpj8Dagb7bULl6aLWeuqs1TZD2n8hy98jBaJD+o", role: supervisor}
waivers:
  - {obligation: R1, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: R2, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: R3, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: R4, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: A1, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: A2, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: A3, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: A4, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: A5, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: S1, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: S2, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: S3, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
  - {obligation: S4, scope: '*', owner: evals, reason: trial, expires: 2030-01-01}
systems:
  - {name: mirror, at: [{hosts: [mirror.corp.test], ports: [443]}], assume: [no_relay]}
