# shellcheck shell=sh
# Sourced by packaging/quickstart, tests/run and .ci/run: the Debian packages that each needs, and how to build.

packages_for() {
    case $1 in
    build)
        echo gcc libc6-dev meson ninja-build pkgconf \
            libevent-dev libseccomp-dev libjson-c-dev libsodium-dev nettle-dev libarchive-dev zlib1g-dev libzstd-dev \
            libmicrohttpd-dev libssl-dev libnats-dev
        ;;
    test) # the first release, which the tests build, needs libsystemd
        echo libsystemd-dev
        echo check python3-pytest python3-pytest-xdist python3-cryptography python3-jsonschema python3-build python3-pip \
            python3-yaml openssl git make procps tzdata curl iproute2 e2fsprogs zstd busybox-static
        ;;
    workloads) # large programs that tests run in the sandbox; without one, its tests are skipped
        echo default-jdk-headless maven nodejs g++ gfortran gdb strace sqlite3 perl tmux vim python3-venv python3-pip \
            mono-mcs mono-runtime python3-matplotlib rpm golang-go
        ;;
    npm) # fetches the MCP SDK; a list of its own, since other builds of Node bring theirs and conflict with it
        echo npm
        ;;
    fuzz)
        echo clang libclang-rt-dev llvm
        ;;
    bench)
        echo bubblewrap
        ;;
    perf)
        echo linux-perf
        ;;
    deb)
        echo dpkg-dev binutils
        ;;
    wheel)
        echo python3-mesonpy python3-build patchelf
        ;;
    install-test)
        echo python3-venv lintian
        ;;
    serve)
        echo busybox-static python3-matplotlib
        ;;
    fleet)
        echo nats-server
        ;;
    images)
        echo mmdebstrap umoci podman skopeo busybox-static dpkg-dev zstd
        ;;
    guest-amd64)
        echo mmdebstrap e2fsprogs kmod qemu-system-x86
        ;;
    guest-arm64)
        echo mmdebstrap e2fsprogs kmod qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross
        ;;
    guest-containers)
        echo buildah
        ;;
    guest-power-cut)
        echo xfsprogs
        ;;
    lint)
        echo clang clang-format clang-tidy shellcheck mypy python3-cryptography
        ;;
    *)
        echo "no package list is called $1" >&2
        return 1
        ;;
    esac
}

# Runs a command with no input, and shows its output (on stderr) only if it fails.
quietly() {
    quiet_output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n%s\n' "$quiet_output" "failed: $*" >&2
    return 1
}

# install_packages LIST...: installs whatever those lists name and this machine lacks.
install_packages() {
    wanted=
    for list; do
        wanted="$wanted $(packages_for "$list")" || return
    done
    # shellcheck disable=SC2086 # a list of words
    install_missing $wanted
}

# install_missing PACKAGE...
install_missing() {
    wanted=" $*"
    if ! command -v apt-get >/dev/null; then
        echo "There is no apt-get here; assuming that the equivalents of these are installed:$wanted" >&2
        return
    fi

    set --
    for package in $wanted; do
        dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed || set -- "$@" "$package"
    done
    [ $# -gt 0 ] || return 0

    sudo=
    if [ "$(id -u)" != 0 ]; then
        if ! command -v sudo >/dev/null; then
            echo "Packages are missing and there is no sudo. As root, run: apt-get install $*" >&2
            return 1
        fi
        sudo=sudo
    fi
    echo "Installing $*" >&2
    # One unreachable source should not stop us: the install says so if it mattered.
    quietly $sudo apt-get update || true
    quietly $sudo env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=120 "$@"
}

# configure SOURCE FOLDER [MESON OPTION...]: also looks again for libraries that were missing last time.
configure() {
    source_folder=$1 build_folder=$2
    shift 2
    if [ -f "$build_folder/build.ninja" ]; then
        set -- --reconfigure "$@"
    fi
    quietly meson setup "$@" "$build_folder" "$source_folder"
}
