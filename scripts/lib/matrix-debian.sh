# shellcheck shell=bash
# A Debian release to run commands on: the host when it is that release, otherwise a debootstrap folder.
# Part of matrix.sh.

matrix_debian_is_host() {
    grep -qx "VERSION_CODENAME=$1" /etc/os-release
}

# Prints the address that the host's apt uses for the archive with this label.
matrix_debian_mirror() {
    local address
    # shellcheck disable=SC2016 # apt expands the field
    address=$(apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p)
    [[ $address ]] || matrix_fail "apt knows no archive labelled $1: add it to apt's sources and run apt-get update" ||
        return
    echo "$address"
}

# matrix_debian_sources deb|deb-src RELEASE
matrix_debian_sources() {
    local main security key='[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]'
    main=$(matrix_debian_mirror Debian) && security=$(matrix_debian_mirror Debian-Security) || return
    echo "$1 $key $main $2 main"
    echo "$1 $key $security $2-security main"
}

# matrix_debian_create FOLDER RELEASE
matrix_debian_create() {
    local root=$1 release=$2 mirror
    # A fresh container has no package lists, and only they name the archives.
    apt-get update
    mirror=$(matrix_debian_mirror Debian) &&
        unshare --mount debootstrap --variant=minbase "$release" "$root" "$mirror" &&
        matrix_debian_sources deb "$release" >"$root/etc/apt/sources.list" &&
        apt-config dump Acquire::http Acquire::https >"$root/etc/apt/apt.conf.d/host" &&
        # Installing a server must not start it.
        printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d" &&
        chmod +x "$root/usr/sbin/policy-rc.d"
}

matrix_debian_bootstrap() {
    matrix_debian_create "$1" "$2" && matrix_debian_apt "$2" update && matrix_debian_apt "$2" upgrade
}

matrix_debian_prepare() {
    matrix_debian_is_host "$1" && return
    ((EUID == 0)) || matrix_fail "Debian $1 runs in a chroot, which needs root" || return
    command -v debootstrap >/dev/null || matrix_fail "debootstrap is missing: apt-get install debootstrap" || return
    matrix_once "debian-$1" "$1" matrix_debian_bootstrap "$1"
}

# matrix_debian_run RELEASE COMMAND...
# The command keeps its environment, and sees /tmp, the checkout and the cache at their usual paths. It starts in the
# current folder if that is among them, otherwise in the checkout.
matrix_debian_run() {
    if matrix_debian_is_host "$1"; then
        "${@:2}"
        return
    fi
    local root=$MATRIX_CACHE/debian-$1 start=$MATRIX_CHECKOUT here
    [[ -d $root/usr ]] || matrix_fail "Debian $1 is not prepared" || return
    here=$(pwd -P)
    case $here/ in /tmp/* | "$MATRIX_CHECKOUT"/* | "$MATRIX_CACHE"/*) start=$here ;; esac

    # The mounts belong to a private namespace, so they end with the command.
    # shellcheck disable=SC2016 # the inner shell expands them
    unshare --mount bash -ec '
        root=$1 cache=$2 checkout=$3 start=$4
        shift 4
        mount --bind "$root" "$root"
        mount --bind --mkdir "$cache" "$root$cache"
        for folder in /proc /sys /dev /tmp "$checkout"; do
            mount --rbind --mkdir "$folder" "$root$folder"
        done
        for file in /etc/hosts /etc/resolv.conf; do
            touch "$root$file"
            mount --bind -o ro "$file" "$root$file"
        done
        exec chroot "$root" env --chdir="$start" PATH=/usr/sbin:/usr/bin "$@"
    ' matrix "$root" "$MATRIX_CACHE" "$MATRIX_CHECKOUT" "$start" "${@:2}"
}

matrix_debian_apt() {
    matrix_debian_run "$1" env DEBIAN_FRONTEND=noninteractive LC_ALL=C \
        apt-get --yes --quiet --no-install-recommends -o DPkg::Lock::Timeout=300 "${@:2}" >&2
}

# matrix_debian_install RELEASE PACKAGE...
matrix_debian_install() {
    local release=$1 states
    shift
    # shellcheck disable=SC2016 # dpkg expands the field
    states=$(matrix_debian_run "$release" dpkg-query --show --showformat='${db:Status-Status}\n' "$@" 2>/dev/null) &&
        ! grep -qvx installed <<<"$states" && return

    ((EUID == 0)) || matrix_fail "packages are missing: apt-get install $*" || return
    # apt refuses to work after an interrupted installation. On the host, that is for its owner to repair.
    if ! matrix_debian_is_host "$release"; then
        matrix_debian_run "$release" env DEBIAN_FRONTEND=noninteractive dpkg --configure --pending >&2
        matrix_debian_apt "$release" --fix-broken install || return
    fi
    matrix_debian_apt "$release" update && matrix_debian_apt "$release" install "$@"
}

# matrix_debian_download_source RELEASE FOLDER PACKAGE...
# Downloads source packages, with package lists of its own so that the system's apt settings stay as they are.
matrix_debian_download_source() {
    local release=$1 folder=$2
    local options=(-o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$folder/lists" -o "Dir::Cache=$folder/cache")
    mkdir -p "$folder/lists/partial" "$folder/cache" &&
        matrix_debian_sources deb-src "$release" >"$folder/sources.list" &&
        matrix_debian_apt "$release" "${options[@]}" update &&
        (cd "$folder" && matrix_debian_apt "$release" "${options[@]}" source --download-only "${@:3}")
}
