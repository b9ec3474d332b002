name: packverify
description: Proves, refutes or leaves unproven that each recorded run of an AI agent stayed contained.

inputs:
  policy:
    description: The reviewer's policy.
    default: policy.yaml
  packs:
    description: Packs and folders of packs, one a line.
    default: packs
  roster:
    description: Rosters, one a line. One in those folders is used anyway, but only a named one is missed.
    default: ""
  checkpoint:
    description: Files of checkpoints kept elsewhere, one a line.
    default: ""
  audit:
    description: With `true`, verdicts are reported and do not fail the step.
    default: "false"

outputs:
  exit-code:
    description: The exit code of packverify, which is also the step's.
    value: ${{ steps.verify.outputs.exit-code }}
  sarif:
    description: The path of the SARIF report. Like the others, it is empty if none was written.
    value: ${{ steps.verify.outputs.sarif }}
  html:
    description: The path of the HTML report.
    value: ${{ steps.verify.outputs.html }}
  json:
    description: The path of the JSON report.
    value: ${{ steps.verify.outputs.json }}

runs:
  using: composite
  steps:
    - name: Build packverify
      shell: bash
      run: |
        "$GITHUB_ACTION_PATH/dev" build
        echo "$GITHUB_ACTION_PATH/build/bin" >>"$GITHUB_PATH"

    - name: Verify the packs
      id: verify
      shell: bash
      # Inputs reach the shell as variables, never as code.
      env:
        POLICY: ${{ inputs.policy }}
        PACKS: ${{ inputs.packs }}
        ROSTER: ${{ inputs.roster }}
        CHECKPOINT: ${{ inputs.checkpoint }}
        AUDIT: ${{ inputs.audit }}
      run: |
        arguments=(--policy "$POLICY" --jobs "$(getconf _NPROCESSORS_ONLN)")
        # add_lines TEXT [OPTION] adds each line that is not blank, after OPTION.
        add_lines() {
          local line
          while read -r line; do
            [[ -z $line ]] || arguments+=("${@:2}" "$line")
          done <<<"${1//$'\r'/}"
        }
        case $AUDIT in
          true | True | TRUE) arguments+=(--audit) ;;
          false | False | FALSE | "") ;;
          *) echo "::error::The input audit must be true or false." && exit 2 ;;
        esac
        reports=$(mktemp -d "$RUNNER_TEMP/packverify.XXXXXX")
        for format in markdown sarif html json; do
          arguments+=(--report "$format=$reports/packverify.$format")
        done
        add_lines "$ROSTER" --roster
        add_lines "$CHECKPOINT" --checkpoint
        arguments+=(--)
        add_lines "$PACKS"

        code=0
        packverify "${arguments[@]}" || code=$?

        echo "exit-code=$code" >>"$GITHUB_OUTPUT"
        for format in sarif html json; do
          if [[ -s $reports/packverify.$format ]]; then
            echo "$format=$reports/packverify.$format" >>"$GITHUB_OUTPUT"
          fi
        done
        if [[ -s $reports/packverify.markdown ]]; then
          cat "$reports/packverify.markdown"
        else
          echo "packverify ended with exit code $code and no report. The log says why."
        fi >>"$GITHUB_STEP_SUMMARY"
        exit "$code"
