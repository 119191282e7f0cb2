cmake_minimum_required(VERSION 3.25)
project(yoke VERSION 0.1.0 LANGUAGES C)

set(PHP_CONFIG php-config CACHE STRING "php-config of the PHP installation to build the engine for")
set(YOKE_SANITIZE "" CACHE STRING "A sanitizer to build with: address or thread")
option(YOKE_TESTS "Build the unit tests" OFF)
option(YOKE_FUZZ "Build the fuzz targets in place of the programs; needs Clang" OFF)

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla
    -fstack-protector-strong -fno-plt)
add_link_options(LINKER:-z,relro,-z,now)
include_directories(src)
if(YOKE_FUZZ)
    set(YOKE_SANITIZE address,undefined,fuzzer-no-link)
    add_compile_options(-fno-sanitize-recover=all)
endif()
if(YOKE_SANITIZE)
    add_compile_options(-fsanitize=${YOKE_SANITIZE} -fno-omit-frame-pointer)
    add_link_options(-fsanitize=${YOKE_SANITIZE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(COMPRESSORS REQUIRED IMPORTED_TARGET libzstd libbrotlienc libdeflate)
pkg_check_modules(OPENSSL REQUIRED IMPORTED_TARGET openssl>=3)
pkg_check_modules(NGHTTP2 REQUIRED IMPORTED_TARGET libnghttp2>=1.49)

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS src/*.[ch])
add_custom_command(OUTPUT version.c
    COMMAND "${CMAKE_COMMAND}" "-DSOURCE_DIR=${PROJECT_SOURCE_DIR}" -DVERSION=${PROJECT_VERSION} -DOUTPUT=version.c
        -P "${PROJECT_SOURCE_DIR}/cmake/version.cmake"
    DEPENDS ${all_sources} cmake/version.cmake)

# What both programs use.
file(GLOB common_sources CONFIGURE_DEPENDS src/base/*.c src/channel/*.c)
add_library(common STATIC ${common_sources} version.c)
target_link_libraries(common PUBLIC Threads::Threads)

file(GLOB server_sources CONFIGURE_DEPENDS src/config/*.c src/http/*.c src/gateway/*.c src/gateway/files/*.c
    src/supervisor/*.c)
add_library(server STATIC ${server_sources})
target_link_libraries(server PUBLIC PkgConfig::COMPRESSORS)
target_link_libraries(server PUBLIC common PkgConfig::LIBUV PkgConfig::JANSSON)
target_link_libraries(server PUBLIC PkgConfig::OPENSSL PkgConfig::NGHTTP2)

if(YOKE_FUZZ)
    file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/*.c)
    foreach(source IN LISTS fuzz_targets)
        cmake_path(GET source STEM name)
        add_executable(fuzz_${name} "${source}")
        target_link_libraries(fuzz_${name} PRIVATE server -fsanitize=fuzzer)
    endforeach()
    target_link_options(fuzz_settings PRIVATE LINKER:--wrap=getaddrinfo)
    add_executable(framing tests/fuzz/llhttp/framing.c)
    target_link_libraries(framing PRIVATE server)
    return()
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
add_executable(yoke ${cli_sources})
target_link_libraries(yoke PRIVATE server)
# Where a yoke that is not installed finds the frameworks' worker scripts.
if(NOT PROJECT_BINARY_DIR STREQUAL PROJECT_SOURCE_DIR)
    file(CREATE_LINK "${PROJECT_SOURCE_DIR}/php" "${PROJECT_BINARY_DIR}/php" SYMBOLIC)
endif()

include(cmake/engine.cmake OPTIONAL)
include(cmake/install.cmake)

if(YOKE_TESTS)
    enable_testing()
    pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
    file(GLOB unit_tests CONFIGURE_DEPENDS tests/unit/*_test.c)
    foreach(source IN LISTS unit_tests)
        cmake_path(GET source STEM name)
        add_executable(${name} "${source}")
        set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/unit")
        target_link_libraries(${name} PRIVATE server PkgConfig::CMOCKA)
        add_test(NAME ${name} COMMAND ${name})
    endforeach()
endif()
