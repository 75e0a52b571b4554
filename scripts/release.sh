#!/usr/bin/env bash
# Builds a release into dist/, or $DIST: static binaries, archives and checksums, and for
# Linux a Debian package, an rpm and a container image. It needs only Go.
set -euo pipefail

usage="usage: scripts/release.sh [VERSION] [OS/ARCH...]
VERSION is such as 1.2.0, and comes from git by default. FORMATS may name fewer than: tar deb rpm image"
refuse() {
    printf 'release.sh: %s\n%s\n' "$1" "$usage" >&2
    exit 64
}

# describe gives a commit after a tag a version that package managers sort after the tag's.
describe() {
    local tag
    if tag=$(git describe --tags --match 'v[0-9]*' 2>/dev/null); then
        sed -E 's/-([0-9]+)-g([0-9a-f]+)$/+git\1.\2/' <<<"$tag"
    elif git rev-parse HEAD >/dev/null 2>&1; then
        echo "0.0.0+git$(git rev-list --count HEAD).$(git rev-parse --short HEAD)"
    else
        refuse "outside a git checkout, give the version"
    fi
}

root=$(cd "$(dirname "$0")/.." && pwd)
dist=${DIST:-$root/dist}
[[ $dist == /* ]] || dist=$PWD/$dist
cd "$root"

version='' platforms=()
for argument; do
    case $argument in
    -h | --help) echo "$usage" && exit ;;
    linux/* | darwin/*)
        go tool dist list | grep -Fx -- "$argument" >/dev/null || refuse "Go has no platform '$argument'"
        platforms+=("$argument")
        ;;
    */*) refuse "'$argument' is not a platform of ralock, which runs on linux and darwin" ;;
    *)
        [[ $argument =~ ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$ ]] || refuse "'$argument' is neither a version nor a platform"
        [[ -z $version ]] || refuse "'$argument' is a second version"
        version=$argument
        ;;
    esac
done
((${#platforms[@]} > 0)) || platforms=(linux/amd64 linux/arm64 darwin/amd64 darwin/arm64)
[[ -n $version ]] || version=$(describe)
version=${version#v}
formats=${FORMATS:-tar deb rpm image}
for format in $formats; do
    [[ $format =~ ^(tar|deb|rpm|image)$ ]] || refuse "'$format' is not a format"
done
# In a package's version, a tilde sorts 1.2.0~rc1 before 1.2.0, and a hyphen would start a revision.
package_version=$(tr - '~' <<<"$version")

mkdir -p "$dist"
umask 022
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir "$stage/out" "$stage/tools"
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct 2>/dev/null || date +%s)
export SOURCE_DATE_EPOCH CGO_ENABLED=0
tags=urfave_cli_no_docs

stage_packages() {
    [[ ! -e $stage/ralock.1.gz ]] || return 0
    command -v nfpm >/dev/null || GOBIN=$stage/tools go install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
    go run ./scripts/packaging/manpage | gzip -9n >"$stage/ralock.1.gz"
    for shell in bash zsh fish; do
        go run . completion $shell >"$stage/completion.$shell"
    done
    local format='+%a, %d %b %Y %T +0000' date
    date=$(LC_ALL=C date -u -d "@$SOURCE_DATE_EPOCH" "$format" 2>/dev/null || LC_ALL=C date -u -r "$SOURCE_DATE_EPOCH" "$format")
    printf 'ralock (%s) unstable; urgency=medium\n\n  * See CHANGELOG.md in this directory.\n\n -- %s  %s\n' \
        "$package_version" "$(sed -n 's/^maintainer: //p' scripts/packaging/nfpm.yaml)" "$date" | gzip -9n >"$stage/changelog.gz"
}

# package FORMAT ARCH
package() {
    stage_packages
    # Slim systems drop all of a package's docs but this file.
    cat scripts/packaging/copyright "$stage/NOTICES" >"$stage/copyright"
    (cd "$stage" && PATH=$stage/tools:$PATH VERSION=$package_version ARCH=${2/%arm/arm7} \
        nfpm package --config packaging/nfpm.yaml --target "out/ralock_${version}_$2.$1" >/dev/null)
}

# archive NAME
archive() {
    mkdir "$stage/$1"
    cp -R "$stage"/{ralock,LICENSE,NOTICES,README.md,CHANGELOG.md,docs} "$stage/$1"
    local same_everywhere=(--uid 0 --gid 0)
    if tar --version | grep GNU >/dev/null; then same_everywhere=(--owner 0 --group 0 --sort name --mtime "@$SOURCE_DATE_EPOCH"); fi
    tar -c -f - -C "$stage" --numeric-owner "${same_everywhere[@]}" "$1" | gzip -n >"$stage/out/$1.tar.gz"
    rm -r "${stage:?}/$1"
}

cp -R scripts/packaging docs README.md CHANGELOG.md LICENSE "$stage"
mkdir "$stage/kubernetes"
cp scripts/kubernetes/*.yaml "$stage/kubernetes"
chmod -R go=u-w "$stage"/* # whatever the checkout's umask was
go build -o "$stage/tools" ./scripts/packaging/notices

for platform in "${platforms[@]}"; do
    os=${platform%/*} arch=${platform#*/}
    name=ralock_${version}_${os}_$arch
    echo "building $platform"
    GOOS=$os GOARCH=$arch go build -trimpath -tags $tags -o "$stage/ralock" \
        -ldflags "-s -w -X github.com/ralock/ralock/internal/cli.version=v$version" .
    GOOS=$os GOARCH=$arch "$stage/tools/notices" -tags $tags . >"$stage/NOTICES"
    cp "$stage/ralock" "$stage/out/$name"
    cat LICENSE "$stage/NOTICES" >"$stage/out/$name.licenses.txt"
    for format in $formats; do
        case $os/$format in
        */tar) archive "$name" ;;
        linux/deb | linux/rpm) package "$format" "$arch" ;;
        linux/image)
            go run -C scripts/packaging/image . -stage "$stage" -version "$version" -arch "$arch" \
                -created "$SOURCE_DATE_EPOCH" -out "$stage/out/$name.image.tar"
            ;;
        esac
    done
done

cd "$stage/out"
if command -v sha256sum >/dev/null; then sha256sum ralock_*; else shasum -a 256 ralock_*; fi >SHA256SUMS
cp ./* "$dist"
echo "in $dist:"
ls
