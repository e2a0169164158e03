name: perf-gate
description: Run GPU benchmarks, and fail on a regression against the base commit or this subtype's baselines
branding: { icon: activity, color: green }

inputs:
  config:
    description: The config
    default: perf-gate.toml
  filter:
    description: Only benchmarks that match; a glob a line
  tags:
    description: Only benchmarks with one of these tags, separated by commas
  stage:
    description: Only this stage's benchmarks
  shard:
    description: Only this part of them, as I/N
  against:
    description: The commit to pair with, or `none`; on a pull request, its base commit
  against-dir:
    description: A checkout of the base that earlier steps have built, in place of `against`
  thresholds-from:
    description: The commit whose thresholds apply, or `none`; on a pull request, its base branch
  clocks:
    description: observe, lock or require; by default the config's
  budget:
    description: The most time that the check may take, such as 20m
  strict:
    description: Also fail on an unclear verdict or a dropped result
    default: "false"
  report-only:
    description: Succeed whatever the verdict
    default: "false"
  build-only:
    description: Run the build steps, and measure nothing
    default: "false"
  verbose:
    description: Log what the benchmarks print
    default: "false"
  publish:
    description: Also write the pull request's comment and the commit status; for a workflow with one such job
    default: "false"
  binary:
    description: A perf-gate that the runner has, in place of this Action's own version
  token:
    description: To fetch the base commit and a private release, and to publish. The step that runs benchmarks does not get it
    default: ${{ github.token }}

outputs:
  outcome:
    description: pass, regression, broken, unfit or cancelled
    value: ${{ steps.check.outputs.outcome }}
  subtype:
    description: The subtype of the device
    value: ${{ steps.check.outputs.subtype }}
  report:
    description: The path of the JSON report
    value: ${{ steps.check.outputs.report }}

# Inputs reach the scripts through the environment only, so none is ever read as code.
runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/action/install.sh"
      env:
        BINARY: ${{ inputs.binary }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
        TOKEN: ${{ inputs.token }}
    # A step of its own, so that the token is gone before any code of the pull request runs.
    - id: base
      shell: bash
      run: exec "$BINARY" fetch-base
      env:
        BINARY: ${{ steps.install.outputs.binary }}
        CONFIG: ${{ inputs.config }}
        AGAINST: ${{ inputs.against || inputs.against-dir && 'none' }}
        THRESHOLDS_FROM: ${{ inputs.thresholds-from }}
        BASE_SHA: ${{ github.event.pull_request.base.sha }}
        QUEUE_BRANCH: ${{ github.event.merge_group.base_ref }}
        HEAD_SHA: ${{ github.event.pull_request.head.sha }}
        TOKEN: ${{ inputs.token }}
    - id: check
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/action/check.sh"
      env:
        INPUT_BINARY: ${{ steps.install.outputs.binary }}
        INPUT_WORK: ${{ steps.install.outputs.work }}
        INPUT_CONTAINER: ${{ job.container.id }}
        INPUT_LFS_POINTERS: ${{ steps.base.outputs.lfs-pointers }}
        INPUT_AGAINST: ${{ steps.base.outputs.against }}
        INPUT_AGAINST_DIR: ${{ inputs.against-dir }}
        INPUT_THRESHOLDS_FROM: ${{ steps.base.outputs.thresholds-from }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_FILTER: ${{ inputs.filter }}
        INPUT_TAGS: ${{ inputs.tags }}
        INPUT_STAGE: ${{ inputs.stage }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_CLOCKS: ${{ inputs.clocks }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_STRICT: ${{ inputs.strict }}
        INPUT_REPORT_ONLY: ${{ inputs.report-only }}
        INPUT_BUILD_ONLY: ${{ inputs.build-only }}
        INPUT_VERBOSE: ${{ inputs.verbose }}
    - if: ${{ always() && steps.install.outputs.work }}
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/action/stop.sh"
      env:
        BINARY: ${{ steps.install.outputs.binary }}
        WORK: ${{ steps.install.outputs.work }}
    - if: ${{ !cancelled() && inputs.publish == 'true' && steps.install.outputs.binary }}
      shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/action/publish.sh"
      env:
        BINARY: ${{ steps.install.outputs.binary }}
        CONFIG: ${{ inputs.config }}
        WORK: ${{ steps.install.outputs.work }}
        BUILD_ONLY: ${{ inputs.build-only }}
        FILTER: ${{ inputs.filter }}
        GITHUB_TOKEN: ${{ inputs.token }}
