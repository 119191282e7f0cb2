# `cmake --install`, and the Debian package that scripts/package makes of the same files. Follows engine.cmake.

# Such a build is only for tests, and its programs may not run without the settings that those give them.
if(YOKE_SANITIZE)
    return()
endif()

# Installs what `yoke config` prints with this option, in each of the folders that follow the name.
function(install_printed option name)
    set(file "${PROJECT_BINARY_DIR}/printed/${name}")
    add_custom_command(OUTPUT "${file}" COMMAND yoke config ${option} > "${file}" DEPENDS yoke)
    target_sources(printed PRIVATE "${file}")
    foreach(destination IN LISTS ARGN)
        install(FILES "${file}" DESTINATION "${destination}")
    endforeach()
endfunction()

# The folders are fixed, since yoke finds the engine and share/yoke/php from its own place.
install(TARGETS yoke yoke-engine DESTINATION bin)
install(DIRECTORY php DESTINATION share/yoke PATTERN vendor EXCLUDE)
install(DIRECTORY docs examples packaging DESTINATION share/doc/yoke PATTERN debian EXCLUDE PATTERN systemd EXCLUDE)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/yoke)
install(FILES LICENSE DESTINATION share/doc/yoke RENAME copyright)

file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/printed")
add_custom_target(printed ALL)
install_printed(--man-page yoke.1 share/man/man1)
install_printed(--bash-completion yoke share/bash-completion/completions)
# zsh on Debian looks in the first below /usr, and in the second below /usr/local.
install_printed(--zsh-completion _yoke share/zsh/vendor-completions share/zsh/site-functions)

# The unit names the program, whose place is known only now: `cmake --install --prefix` can change it.
install(CODE "file(READ \"${PROJECT_SOURCE_DIR}/packaging/systemd/yoke.service\" unit)")
install(CODE [[
    get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
    string(REPLACE /usr/bin/yoke "\"${prefix}/bin/yoke\"" unit "${unit}")
    set(unit_file "${prefix}/lib/systemd/system/yoke.service")
    file(WRITE "$ENV{DESTDIR}${unit_file}" "${unit}")
    file(CHMOD "$ENV{DESTDIR}${unit_file}" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES "${unit_file}")
]])
install(FILES packaging/systemd/yoke.env DESTINATION share/doc/yoke)

# Otherwise CMake pads the search path with empty entries, which stand for the application's folder.
set_target_properties(yoke-engine PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
if(NOT php_library STREQUAL "/usr/lib/libphp${php_branch}.so")
    cmake_path(GET php_library PARENT_PATH php_library_folder)
    set_target_properties(yoke-engine PROPERTIES INSTALL_RPATH "${php_library_folder}")
    file(REMOVE "${PROJECT_BINARY_DIR}/CPackConfig.cmake")
    return()
endif()

# The rest is for Debian's PHP. Each version calls its library libphp.so, and that name leads to the newest installed.
file(CREATE_LINK "${php_library}" "${PROJECT_BINARY_DIR}/printed/libphp.so" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/printed/libphp.so" DESTINATION lib/yoke)
set_target_properties(yoke-engine PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/yoke")

# Only the package has this component, since a plain installation must not overwrite a machine's settings.
install(FILES packaging/systemd/yoke.env DESTINATION /etc/default RENAME yoke COMPONENT settings EXCLUDE_FROM_ALL)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL Unspecified settings)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Yoke project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "PHP application server")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Yoke boots a PHP application once in each worker, and serves it over HTTP.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION httpd)
set(CPACK_DEBIAN_PACKAGE_RELEASE "1+php${php_branch}")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# libphp has no version in its name, so dpkg-shlibdeps passes over it.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libphp${php_branch}-embed (>= ${php_version}), media-types")
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/packaging/debian/*")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
