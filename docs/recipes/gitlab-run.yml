# Run a loop on demand. The job fails unless the run is Verified, and keeps the reports.
loop:
  image: python:3.11
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
  before_script:
    - python -m venv ~/loopctl
    - ~/loopctl/bin/python -m pip install --quiet git+https://github.com/OWNER/loopctl
    # Install here whatever the loop's check needs.
  script:
    - ~/loopctl/bin/loopctl run loops/job.yaml --junit loopctl-reports/junit.xml
  after_script:
    - ~/loopctl/bin/loopctl show --html loopctl-reports/report.html
  artifacts:
    when: always
    paths: [loopctl-reports]
    reports:
      junit: loopctl-reports/junit.xml
