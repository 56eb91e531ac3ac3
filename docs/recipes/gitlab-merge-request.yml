# Open a merge request, only when the run is Verified.
# GITLAB_TOKEN is a project access token with api and write_repository. Scope the variable to the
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
    - ~/loopctl/bin/loopctl run loops/job.yaml --worktree --junit loopctl-reports/junit.xml
    - ~/loopctl/bin/loopctl propose --save loopctl-reports/proposal
  artifacts:
    when: always
    paths: [loopctl-reports]
    reports:
      junit: loopctl-reports/junit.xml

propose:
  image: python:3.11-trixie
  needs: [loop]
  environment:
    name: propose
    action: prepare
  script:
    - if [ ! -d loopctl-reports/proposal ]; then echo "Nothing changed."; exit 0; fi
    - apt-get update -qq && apt-get install -y -qq glab
    - python -I -m venv ~/loopctl
    - ~/loopctl/bin/python -I -m pip install --quiet git+https://github.com/OWNER/loopctl
    - git remote set-url origin "$CI_PROJECT_URL.git" # without the job's token, which cannot push
    - git config credential.helper '!f() { echo username=loopctl; echo "password=$GITLAB_TOKEN"; }; f'
    - GITLAB_HOST=$CI_SERVER_URL ~/loopctl/bin/loopctl propose --from loopctl-reports/proposal
