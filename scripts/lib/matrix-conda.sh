# shellcheck shell=bash
# PHP 8.5 from conda-forge, which has no embed library: its executable is made into one. Part of matrix.sh.

# The php package needs libcurl without saying so.
MATRIX_CONDA_PACKAGES=(php=8.5 libcurl)
MATRIX_CONDA_CONVERTER=$MATRIX_CHECKOUT/tests/matrix/executable-to-library.php

# matrix_conda_create FOLDER PACKAGE...
matrix_conda_create() {
    command -v micromamba >/dev/null ||
        matrix_fail "${*:2} come from conda-forge: install micromamba and put it on PATH" || return
    micromamba create --yes --prefix "$1" --override-channels --channel conda-forge "${@:2}"
}

matrix_conda_build() {
    local prefix=$1
    matrix_conda_create "$prefix" "${MATRIX_CONDA_PACKAGES[@]}" &&
        "$prefix/bin/php" "$MATRIX_CONDA_CONVERTER" "$prefix/bin/php" "$prefix/lib/libphp.so" &&
        echo include_path=.:/usr/share/php >"$prefix/lib/php.ini"
}

matrix_conda_prepare() {
    matrix_once php-8.5 "${MATRIX_CONDA_PACKAGES[*]} $(sha256sum <"$MATRIX_CONDA_CONVERTER")" matrix_conda_build
}
