# Copy this to .github/workflows/, and call it after the job that uploads the artifact `packs`.
# The repository's variables EVPACK_REPOSITORY and EVPACK_COMMIT say which evpack to use.
name: Verify the packs
on: workflow_call

jobs:
  packverify:
    runs-on: ubuntu-24.04
    permissions:
      actions: read
      contents: read
      security-events: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.EVPACK_REPOSITORY }}
          ref: ${{ vars.EVPACK_COMMIT }}
          path: evpack
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          name: packs
          path: packs

      - uses: ./evpack
        id: packverify
        with:
          policy: policy.yaml
          packs: packs
          audit: false

      - uses: github/codeql-action/upload-sarif@v4
        if: ${{ !cancelled() && steps.packverify.outputs.sarif }}
        with:
          sarif_file: ${{ steps.packverify.outputs.sarif }}
          category: packverify
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && steps.packverify.outputs.html }}
        with:
          name: packverify
          path: |
            ${{ steps.packverify.outputs.html }}
            ${{ steps.packverify.outputs.json }}
