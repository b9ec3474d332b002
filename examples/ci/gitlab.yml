# Copy or include this. An earlier stage leaves the packs as artifacts. Set EVPACK_REPOSITORY to the
# URL of evpack's repository, and EVPACK_COMMIT to the commit to use.
packverify:
  stage: test
  image: debian:12
  variables:
    PACKVERIFY_POLICY: policy.yaml
    PACKVERIFY_PACKS: packs
    PACKVERIFY_ROSTER: ""
    PACKVERIFY_AUDIT: "false"
  before_script:
    - command -v git || { apt-get update -qq && apt-get install -y -qq git ca-certificates; }
    - evpack_source=$(mktemp -d)
    - git clone --quiet --no-checkout -- "${EVPACK_REPOSITORY:?}" "$evpack_source"
    - git -C "$evpack_source" switch --quiet --detach -- "${EVPACK_COMMIT:?}"
    - '"$evpack_source/dev" build'
    - export PATH="$evpack_source/build/bin:$PATH"
  script:
    # A report that came with the packs must not pass for this job's.
    - rm -rf packverify-reports
    - mkdir packverify-reports
    - |
      case $PACKVERIFY_AUDIT in
        true | True | TRUE) set -- --audit ;;
        false | False | FALSE | "") set -- ;;
        *) echo "PACKVERIFY_AUDIT must be true or false." && exit 2 ;;
      esac
    - >-
      packverify --policy "$PACKVERIFY_POLICY" --jobs "$(nproc)" "$@"
      ${PACKVERIFY_ROSTER:+--roster "$PACKVERIFY_ROSTER"}
      --report junit=packverify-reports/junit.xml
      --report html=packverify-reports/report.html
      --report json=packverify-reports/report.json
      -- "$PACKVERIFY_PACKS"
  artifacts:
    when: always
    paths: [packverify-reports/]
    reports:
      junit: packverify-reports/junit.xml
