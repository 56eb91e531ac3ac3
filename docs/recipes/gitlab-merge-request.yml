# Open a merge request, only when the run is Verified.
# PUSH_TOKEN is a project access token with write_repository. Scope the variable to the
# environment "propose", so that the agents' job never has it.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"

loop:
  image: python:3.11
  before_script:
    - python -m venv ~/loopctl
    - ~/loopctl/bin/python -m pip install --quiet git+https://github.com/OWNER/loopctl
    # Install here whatever the loop's check needs.
  script:
    - ~/loopctl/bin/loopctl run loops/job.yaml --junit loopctl-reports/junit.xml
    - git add --all
    - git diff --cached --binary "$CI_COMMIT_SHA" -- ':!loopctl-reports' > loopctl-reports/fix.patch
  artifacts:
    when: always
    paths: [loopctl-reports]
    reports:
      junit: loopctl-reports/junit.xml

propose:
  image: python:3.11
  needs: [loop]
  environment:
    name: propose
    action: prepare
  script:
    - if [ ! -s loopctl-reports/fix.patch ]; then echo "Nothing changed."; exit 0; fi
    - git apply --index loopctl-reports/fix.patch
    - git -c user.name=loopctl -c user.email=loopctl@example.invalid commit -m "Apply a verified fix"
    - >
      git -c credential.helper= -c credential.helper='!f() { echo username=loopctl; echo "password=$PUSH_TOKEN"; }; f'
      push -o merge_request.create -o "merge_request.target=$CI_COMMIT_REF_NAME"
      "$CI_PROJECT_URL.git" "HEAD:refs/heads/loopctl/$CI_JOB_ID"
