#!/usr/bin/env bash
# Builds levee-agent as a .deb and a tarball for each architecture named, or for all three.
#
#   packaging/build.sh [x86_64] [aarch64] [armv7]
#
# Needs dpkg-deb, readelf and, for another architecture than this machine's, Debian's cross compiler
# (gcc-aarch64-linux-gnu, gcc-arm-linux-gnueabihf) with either `rustup target add` or Rust's library
# sources (in the sysroot, or RUST_SRC set to their `library` folder). Results go to target/packages.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."

target_dir=${CARGO_TARGET_DIR:-target}
out=$target_dir/packages
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
sysroot=$(rustc --print sysroot)

fail() { echo "error: $*" >&2; exit 1; }

# Sets: target (Rust's name), gnu (the toolchain's) and deb (Debian's).
describe() {
    case $1 in
        x86_64) target=x86_64-unknown-linux-gnu gnu=x86_64-linux-gnu deb=amd64 ;;
        aarch64) target=aarch64-unknown-linux-gnu gnu=aarch64-linux-gnu deb=arm64 ;;
        armv7) target=armv7-unknown-linux-gnueabihf gnu=arm-linux-gnueabihf deb=armhf ;;
        *) fail "unknown architecture $1; choose from x86_64, aarch64 and armv7" ;;
    esac
}

compile() (
    command -v "$gnu-gcc" >/dev/null || fail "$gnu-gcc is missing; install Debian's gcc-${gnu/_/-}"
    local name=${target//-/_} flags=()
    export "CARGO_TARGET_${name^^}_LINKER=$gnu-gcc" "CC_$name=$gnu-gcc" "AR_$name=$gnu-ar"
    if [[ ! -d $sysroot/lib/rustlib/$target ]]; then
        local sources=${RUST_SRC:-$sysroot/lib/rustlib/src/rust/library}
        [[ -d $sources/std ]] || fail "run 'rustup target add $target', or set RUST_SRC to Rust's library sources"
        export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$sources
        flags=("-Zbuild-std=std,panic_unwind")
    fi
    # Thumb-2, as Debian's own armhf programs use, makes the code a quarter smaller.
    [[ $deb != armhf ]] || export "CARGO_TARGET_${name^^}_RUSTFLAGS=-Ctarget-feature=+thumb-mode"
    cargo build --locked --profile dist --package levee-agent --target "$target" "${flags[@]}"
)

# The newest symbol version that the binary cannot start without.
oldest_glibc() {
    readelf --version-info "$1" | sed -n 's/.*Name: GLIBC_\([0-9.]*\) *Flags: none.*/\1/p' | sort -V | tail -1
}

pack_tarball() {
    local folder=levee-agent-$version-$1
    install -D -m 755 "$binary" "$stage/$folder/levee-agent"
    install -m 644 packaging/levee-agent.service configs/agent.toml docs/* LICENSE "$stage/$folder"
    echo "levee-agent $version for $1 Linux needs glibc $glibc or later. Start with deployment.md." >"$stage/$folder/README"
    tar --create --gzip --owner 0 --group 0 --file "$out/$folder.tar.gz" --directory "$stage" "$folder"
}

pack_deb() {
    local root=$stage/deb-$deb
    install -D -m 755 "$binary" "$root/usr/bin/levee-agent"
    install -D -m 644 configs/agent.toml "$root/etc/levee/agent.toml"
    install -D -m 644 -t "$root/usr/lib/systemd/system" packaging/levee-agent.service
    install -D -m 644 -t "$root/usr/share/doc/levee-agent" docs/*
    install -D -m 644 LICENSE "$root/usr/share/doc/levee-agent/copyright"
    install -D -m 755 -t "$root/DEBIAN" packaging/debian/{postinst,prerm,postrm}
    echo /etc/levee/agent.toml >"$root/DEBIAN/conffiles"
    sed "s/@VERSION@/$version/; s/@ARCH@/$deb/; s/@GLIBC@/$glibc/" packaging/debian/control >"$root/DEBIAN/control"
    dpkg-deb --root-owner-group -Zxz --build "$root" "$out/levee-agent_${version}_$deb.deb" >/dev/null
}

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
(($#)) || set -- x86_64 aarch64 armv7
for architecture; do
    describe "$architecture"
    compile
    binary=$stage/levee-agent
    "$gnu-strip" -o "$binary" "$target_dir/$target/dist/levee-agent"
    glibc=$(oldest_glibc "$binary")
    pack_tarball "$architecture"
    pack_deb
    echo "$architecture: a binary of $(stat --format %s "$binary") bytes that needs glibc $glibc, packaged in $out"
done
