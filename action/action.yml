name: runnerd
description: Checks a pull request's agent against the base commit's baseline, or runs an attempt on a dispatch

inputs:
  runnerd:
    description: An installed runnerd. Without it, the one at this action's own commit is built.
  token:
    description: For the comment, and on a dispatch for the branch and the pull request
    default: ${{ github.token }}
  baseline-path:
    description: The baseline, which is read from the base commit. Empty for none.
    default: .jern/baseline.json
  package:
    description: The agent's package to check. The default is each one in agents/.
  runner-key:
    description: What `runnerd key` printed. With it, each commit of the pull request needs a bundle.
  bundles:
    description: A bundle's folder, or a folder of them
  require-tests:
    description: Whether the runner itself must have run the tests, and seen them pass
    default: "false"
  task:
    description: On a dispatch, what to do
  issue:
    description: On a dispatch, the number of an issue that says what to do
  token-cap:
    description: On a dispatch, the most model tokens
    default: "2000000"
  agent:
    description: On a dispatch, the recipe
    default: builtin
  model:
    description: On a dispatch, the model
  anthropic-api-key:
    description: On a dispatch, the key for Anthropic
  openai-api-key:
    description: On a dispatch, the key for OpenAI
  config:
    description: On a dispatch, more TOML for runnerd's configuration

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/install"'
      env:
        RUNNERD: ${{ inputs.runnerd }}

    - if: github.event_name != 'workflow_dispatch'
      id: check
      shell: bash
      run: '"$GITHUB_ACTION_PATH/check"'
      env:
        RUNNERD: ${{ steps.install.outputs.runnerd }}
        RESULTS: ${{ runner.temp }}/runnerd-results
        BASE: ${{ github.event.pull_request.base.sha || github.sha }}
        HEAD: ${{ github.event.pull_request.head.sha || github.sha }}
        BASELINE_PATH: ${{ inputs.baseline-path }}
        PACKAGE: ${{ inputs.package }}
        RUNNER_KEY: ${{ inputs.runner-key }}
        BUNDLES: ${{ inputs.bundles }}
        REQUIRE_TESTS: ${{ inputs.require-tests }}

    # A fork's token cannot write, and the job's summary has the same report.
    - if: >-
        !cancelled() && steps.check.outcome != 'skipped'
        && github.event.pull_request.head.repo.full_name == github.repository
      shell: bash
      run: '"$GITHUB_ACTION_PATH/comment"'
      env:
        RESULTS: ${{ runner.temp }}/runnerd-results
        TOKEN: ${{ inputs.token }}
        NUMBER: ${{ github.event.pull_request.number }}

    - if: github.event_name == 'workflow_dispatch'
      shell: bash
      run: '"$GITHUB_ACTION_PATH/dispatch"'
      env:
        RUNNERD: ${{ steps.install.outputs.runnerd }}
        RESULTS: ${{ runner.temp }}/runnerd-results
        TOKEN: ${{ inputs.token }}
        TASK: ${{ inputs.task }}
        ISSUE: ${{ inputs.issue }}
        TOKEN_CAP: ${{ inputs.token-cap }}
        AGENT: ${{ inputs.agent }}
        MODEL: ${{ inputs.model }}
        ANTHROPIC_KEY: ${{ inputs.anthropic-api-key }}
        OPENAI_KEY: ${{ inputs.openai-api-key }}
        CONFIG: ${{ inputs.config }}
        REQUIRE_TESTS: ${{ inputs.require-tests }}

    - if: always()
      uses: actions/upload-artifact@v4
      with:
        name: runnerd-${{ github.job }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/runnerd-results
        if-no-files-found: ignore
