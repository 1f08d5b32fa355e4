name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      # As root, for the packages that it installs and the network namespaces.
      - name: Run the checks
        run: sudo --preserve-env env "PATH=$(dirname "$MAMBA_EXE"):$PATH" bash .ci/run

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
      packages: write
    env:
      IMAGE_SOURCE: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
      - name: Install the tools
        run: |
          sudo apt-get update
          sudo apt-get install --yes umoci
          "$MAMBA_EXE" create --yes --prefix "$RUNNER_TEMP/tools" --channel conda-forge just crane kubernetes-helm
          echo "$RUNNER_TEMP/tools/bin" >> "$GITHUB_PATH"
      - name: Check that the tag is the crate's version
        run: test "$GITHUB_REF_NAME" = "v$(just --evaluate version)"
      - name: Build
        run: |
          just dist
          helm package envoy/chart --destination target/dist
      - name: Publish the image, the chart and the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          repository="ghcr.io/${GITHUB_REPOSITORY,,}"
          version="${GITHUB_REF_NAME#v}"
          crane auth login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$GH_TOKEN"
          image="$(just push "$repository:$version")"
          helm push "target/dist/cu-router-$version.tgz" "oci://$repository/charts"
          cd target/dist
          cp "cu-router-$version/cu_router.wasm" .
          files=(cu_router.wasm "cu-router-$version.tar.gz" "cu-router-$version.tgz")
          sha256sum "${files[@]}" > SHA256SUMS
          gh release create "$GITHUB_REF_NAME" "${files[@]}" SHA256SUMS --verify-tag --notes "Image: \`$image\`"
