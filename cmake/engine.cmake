# yoke-engine, for the PHP installation that PHP_CONFIG describes.
function(ask_php_config option variable)
    execute_process(COMMAND "${PHP_CONFIG}" ${option} OUTPUT_VARIABLE answer RESULT_VARIABLE status
        OUTPUT_STRIP_TRAILING_WHITESPACE)
    if(NOT status EQUAL 0)
        message(FATAL_ERROR "Cannot run ${PHP_CONFIG}. Install PHP's development files (Debian: apt install php-dev).")
    endif()
    set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

ask_php_config(--version php_version)
ask_php_config(--prefix php_prefix)
ask_php_config(--includes php_includes)
string(REGEX MATCH "^[0-9]+\\.[0-9]+" php_branch "${php_version}")
if(php_branch VERSION_LESS 8.2 OR php_branch VERSION_GREATER 8.5)
    message(FATAL_ERROR "${PHP_CONFIG} is PHP ${php_version}. Yoke needs PHP 8.2 to 8.5.")
endif()

find_library(php_library NAMES php${php_branch} php PATHS "${php_prefix}/lib" "${php_prefix}/lib64"
    NO_DEFAULT_PATH NO_CACHE)
if(NOT php_library)
    message(FATAL_ERROR "PHP ${php_version} has no embed library (libphp.so) in ${php_prefix}/lib. Install it "
        "(Debian: apt install libphp${php_branch}-embed), or build PHP with --enable-embed.")
endif()

# Headers only: the engine must use whichever libxml2 PHP has loaded.
pkg_check_modules(LIBXML REQUIRED libxml-2.0)

string(REGEX REPLACE "(^| )-I" ";" php_includes "${php_includes}")
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS src/engine/*.c)
add_executable(yoke-engine ${engine_sources})
target_include_directories(yoke-engine SYSTEM PRIVATE ${php_includes} ${LIBXML_INCLUDE_DIRS})
target_compile_definitions(yoke-engine PRIVATE ZEND_ENABLE_STATIC_TSRMLS_CACHE=1)
# PHP's macros declare parameters and variables whether they are needed or not, and pun types.
target_compile_options(yoke-engine PRIVATE -Wno-unused-parameter -Wno-shadow -fno-strict-aliasing -U_FORTIFY_SOURCE)
# No copy relocations: the globals of an updated libphp can be larger than those that the engine was built against.
target_compile_options(yoke-engine PRIVATE -fPIC -ftls-model=local-exec)
set_target_properties(yoke-engine PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_link_options(yoke-engine PRIVATE -pie)
if(YOKE_SANITIZE STREQUAL "address")
    # libphp switches stacks without telling the sanitizer, which then misjudges them. The heap is still checked.
    target_compile_options(yoke-engine PRIVATE --param=asan-stack=0)
endif()
target_link_libraries(yoke-engine PRIVATE common "${php_library}" ${CMAKE_DL_LIBS})
# The functions in hooks/ take the place of libc's for libphp and its extensions.
set_target_properties(yoke-engine PROPERTIES ENABLE_EXPORTS ON)
