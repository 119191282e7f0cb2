# shellcheck shell=bash
# The PHP installations that the test matrix runs on, prepared in a cache outside the checkout.
#
#   MATRIX_ENGINES                       their names
#   matrix_prepare ENGINE                makes one ready; does nothing when it is
#   matrix_php_config ENGINE             prints its php-config, a path that holds under matrix_run
#   matrix_run ENGINE COMMAND...         runs a command on the system that the engine belongs to
#   matrix_install ENGINE PACKAGE...     installs there the Debian packages that are missing
#
# Progress goes to stderr. Steps are chained explicitly, as `set -e` is off in a caller's condition.
# Remove the cache to pick up newer PHP releases.

MATRIX_ENGINES=(8.2 8.4 8.4-zts 8.5)
MATRIX_CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)

# Started as root, yoke becomes www-data, who cannot read root's home.
if ((EUID == 0)); then
    MATRIX_CACHE=/var/cache/yoke
else
    MATRIX_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/yoke
fi

# shellcheck source=scripts/lib/matrix-debian.sh
source "$MATRIX_CHECKOUT/scripts/lib/matrix-debian.sh"
# shellcheck source=scripts/lib/matrix-zts.sh
source "$MATRIX_CHECKOUT/scripts/lib/matrix-zts.sh"
# shellcheck source=scripts/lib/matrix-conda.sh
source "$MATRIX_CHECKOUT/scripts/lib/matrix-conda.sh"

matrix_fail() {
    echo "matrix: $*" >&2
    return 1
}

# matrix_once NAME RECIPE FUNCTION [ARGUMENT...]
# Has FUNCTION fill a new folder of the cache, which it gets as its first argument, unless an earlier run finished
# that folder from the same RECIPE (any text).
matrix_once() (
    local folder=$MATRIX_CACHE/$1 recipe=$2 fill=$3
    shift 3
    umask 022
    mkdir -p "$MATRIX_CACHE" && exec 9>"$folder.lock" && flock 9 || return
    [[ -f $folder/.recipe && $(<"$folder/.recipe") == "$recipe" ]] && return

    echo "matrix: preparing $folder (log: $folder.log)" >&2
    rm -f "$folder/.recipe" && rm -rf --one-file-system "$folder" && mkdir "$folder" || return
    if ! "$fill" "$folder" "$@" >"$folder.log" 2>&1 </dev/null; then
        tail -n 20 "$folder.log" >&2
        matrix_fail "could not prepare $folder"
        return
    fi
    echo "$recipe" >"$folder/.recipe"
)

# Prints the Debian release that an engine runs on.
matrix_release() {
    case $1 in
    8.2) echo bookworm ;;
    8.4 | 8.4-zts | 8.5) echo trixie ;;
    *) matrix_fail "unknown engine '$1'; the engines are ${MATRIX_ENGINES[*]}" ;;
    esac
}

matrix_run() {
    local release
    release=$(matrix_release "$1") || return
    case $1 in
    # The reason is in tests/matrix/executable-to-library.php.
    8.5) matrix_debian_run "$release" env CFLAGS="${CFLAGS:-} -mno-direct-extern-access" "${@:2}" ;;
    *) matrix_debian_run "$release" "${@:2}" ;;
    esac
}

matrix_install() {
    local release
    release=$(matrix_release "$1") && matrix_debian_install "$release" "${@:2}"
}

matrix_prepare() {
    local release
    release=$(matrix_release "$1") && matrix_debian_prepare "$release" || return
    case $1 in
    8.4-zts) matrix_zts_prepare "$release" ;;
    8.5) matrix_conda_prepare ;;
    *) matrix_debian_install "$release" "php$1-dev" "libphp$1-embed" ;;
    esac
}

matrix_php_config() {
    matrix_release "$1" >/dev/null || return
    case $1 in
    8.4-zts | 8.5) echo "$MATRIX_CACHE/php-$1/bin/php-config" ;;
    *) echo "/usr/bin/php-config$1" ;;
    esac
}
