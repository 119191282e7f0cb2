# shellcheck shell=bash
# Thread-safe PHP 8.4, built from the upstream tarballs in Debian's source packages. Part of matrix.sh.

MATRIX_ZTS_PACKAGES=(build-essential autoconf pkg-config xz-utils libcurl4-openssl-dev libonig-dev libpq-dev
    libsqlite3-dev libssl-dev libxml2-dev zlib1g-dev)

# These add to PHP's default extensions.
MATRIX_ZTS_OPTIONS=(CFLAGS=-O2 --enable-zts --disable-zend-signals --enable-zend-max-execution-timers
    --enable-embed=shared --disable-cgi --disable-phpdbg --enable-opcache --enable-mbstring --enable-pcntl
    --with-openssl --with-curl --with-zlib --with-mysqli --with-pdo-mysql --with-pgsql --with-pdo-pgsql)

# matrix_zts_make RELEASE SOURCE_FOLDER CONFIGURE_OPTION...
matrix_zts_make() (
    cd "$2" &&
        matrix_debian_run "$1" nice ./configure "${@:3}" &&
        matrix_debian_run "$1" nice make --jobs="$(nproc)" &&
        matrix_debian_run "$1" make install
)

matrix_zts_build() {
    local prefix=$1 release=$2 source=$1/source
    matrix_debian_download_source "$release" "$source" php8.4 php-redis &&
        mkdir "$source/php" "$source/redis" "$prefix/etc" &&
        tar -xf "$source"/php8.4_*.orig.tar.xz -C "$source/php" --strip-components=1 --no-same-owner &&
        tar -xf "$source"/php-redis_*.orig.tar.gz -C "$source/redis" --strip-components=1 --no-same-owner &&
        matrix_zts_make "$release" "$source/php" --prefix="$prefix" --with-config-file-path="$prefix/etc" \
            "${MATRIX_ZTS_OPTIONS[@]}" &&
        (cd "$source/redis" && matrix_debian_run "$release" "$prefix/bin/phpize") &&
        matrix_zts_make "$release" "$source/redis" CFLAGS=-O2 --with-php-config="$prefix/bin/php-config" &&
        printf '%s\n' zend_extension=opcache extension=redis include_path=.:/usr/share/php >"$prefix/etc/php.ini" &&
        rm -r "$source"
}

matrix_zts_prepare() {
    matrix_debian_install "$1" "${MATRIX_ZTS_PACKAGES[@]}" &&
        matrix_once php-8.4-zts "${MATRIX_ZTS_OPTIONS[*]}" matrix_zts_build "$1"
}
