# shellcheck shell=bash disable=SC2034
# The Debian packages that each script needs, and the function that installs them.

COMPILER_PACKAGES=(
    cmake make gcc libc6-dev pkg-config libnghttp2-dev
    libzstd-dev libbrotli-dev libdeflate-dev media-types
    libuv1-dev libjansson-dev libxml2-dev libssl-dev
)
BUILD_PACKAGES=("${COMPILER_PACKAGES[@]}" php-dev libphp-embed)
SYMFONY_PACKAGES=(php-symfony-framework-bundle php-symfony-yaml composer)
TEST_PACKAGES=(
    "${BUILD_PACKAGES[@]}" "${SYMFONY_PACKAGES[@]}"
    libcmocka-dev phpunit nginx php-fpm php-redis redis-server php-curl php-mbstring php-xml php-sqlite3
    curl openssl nghttp2-client
    prometheus strace zstd brotli
    mariadb-server postgresql php-predis php-mysql php-pgsql
)
APPLICATION_PACKAGES=(composer unzip ca-certificates php-curl php-mbstring php-mysql php-xml)
WORDPRESS_PACKAGES=(wordpress wordpress-theme-twentytwentythree mariadb-server php-mysql php-gd)
BENCH_PACKAGES=(
    php-cli php-fpm nginx wrk nghttp2-client openssl curl gcc libc6-dev composer unzip ca-certificates
    php-mysql mariadb-server linux-perf
)
BROWSER_PACKAGES=(chromium chromium-driver "${WORDPRESS_PACKAGES[@]}")
PACKAGE_PACKAGES=("${BUILD_PACKAGES[@]}" dpkg-dev file)
INSTALL_PACKAGES=(debootstrap git haproxy systemd mandoc zsh bash-completion "${PACKAGE_PACKAGES[@]}")
FUZZ_PACKAGES=("${BUILD_PACKAGES[@]}" clang libclang-rt-dev nodejs)
LINT_PACKAGES=(
    "${BUILD_PACKAGES[@]}" "${SYMFONY_PACKAGES[@]}"
    libcmocka-dev clang-format clang-tidy shellcheck unzip ca-certificates
)

# Installs those of the named packages that are missing.
require_packages() {
    local package missing=() sudo=()
    for package; do
        [[ " ${missing[*]} " == *" $package "* ]] ||
            [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    if ! command -v apt-get >/dev/null; then
        echo "This script installs what it needs with apt-get, which is not here. On Debian 12 and 13 that is: $*" >&2
        return 1
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "Some packages are missing, and so is sudo. As root, run: apt-get install ${missing[*]}" >&2
            return 1
        fi
        sudo=(sudo)
    fi
    echo "Installing missing packages, which can take a few minutes: ${missing[*]}" >&2
    "${sudo[@]}" bash -c "$(declare -f install_without_services); install_without_services \"\$@\"" - "${missing[@]}" >&2
}

# Runs as root, in a shell of its own. Debian starts a server when it is installed, and at every boot after that;
# the tests start their own copies, so those that are new here are kept from both.
install_without_services() {
    set -eu
    export DEBIAN_FRONTEND=noninteractive PATH=$PATH:/usr/sbin:/sbin
    local output service known=" "
    for service in /etc/init.d/*; do
        known+="$service "
    done
    if [[ ! -e /usr/sbin/policy-rc.d ]]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
        chmod 755 /usr/sbin/policy-rc.d
    fi

    apt-get -qq update || echo "The package lists could not be refreshed; trying those at hand."
    if ! output=$(apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@" 2>&1); then
        echo "$output"
        return 1
    fi

    for service in /etc/init.d/{nginx,php*-fpm,redis-server,prometheus,mariadb,postgresql,apache2,haproxy}; do
        if [[ -e $service && $known != *" $service "* ]]; then
            update-rc.d "${service##*/}" disable
            invoke-rc.d --quiet "${service##*/}" stop >/dev/null
        fi
    done
}
