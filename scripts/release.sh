#!/usr/bin/env bash
# Builds a release into dist/, or $DIST: static binaries, Debian packages and checksums.
#
# usage: scripts/release.sh [VERSION [OS/ARCH...]]
set -euo pipefail

dist=$(mkdir -p "${DIST:=$(dirname "$0")/../dist}" && cd "$DIST" && pwd)
cd "$(dirname "$0")/.."

version=${1:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+git$(git rev-list --count HEAD).$(git rev-parse --short HEAD)")}
version=${version#v}
if [[ ! $version =~ ^[0-9]+\.[0-9]+\.[0-9]+[-+.0-9A-Za-z]*$ ]]; then
    echo "release.sh: '$version' is not a version, such as 1.2.0" >&2
    exit 64
fi
platforms=${*:2}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/out"
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct 2>/dev/null || date +%s)
export SOURCE_DATE_EPOCH CGO_ENABLED=0

command -v nfpm >/dev/null || GOBIN=$stage go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
cp -R scripts/packaging docs README.md CHANGELOG.md LICENSE "$stage"
go run ./scripts/packaging/manpage | gzip -9n >"$stage/ralock.1.gz"
for shell in bash zsh fish; do
    go run . completion $shell >"$stage/completion.$shell"
done

for platform in ${platforms:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
    os=${platform%/*} arch=${platform#*/}
    echo "building $platform"
    GOOS=$os GOARCH=$arch go build -trimpath -tags urfave_cli_no_docs -o "$stage/ralock" \
        -ldflags "-s -w -X github.com/ralock/ralock/internal/cli.version=v$version" .
    cp "$stage/ralock" "$stage/out/ralock_${version}_${os}_$arch"
    if [[ $os == linux ]]; then
        (cd "$stage" && PATH=$stage:$PATH VERSION=$version ARCH=$arch \
            nfpm package --config packaging/nfpm.yaml --target "out/ralock_${version}_$arch.deb" >/dev/null)
    fi
done

cd "$stage/out"
if command -v sha256sum >/dev/null; then sha256sum ralock_*; else shasum -a 256 ralock_*; fi >SHA256SUMS
cp ./* "$dist"
echo "in $dist:"
ls
