name: Set up perf-gate
description: Put this version of perf-gate on the PATH

inputs:
  token:
    description: To fetch the release, if perf-gate's repository is private
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/../action/install.sh" --on-path
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        TOKEN: ${{ inputs.token }}
