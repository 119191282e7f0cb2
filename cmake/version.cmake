# Writes OUTPUT, which defines the version and a digest of the source under SOURCE_DIR.
file(GLOB_RECURSE sources "${SOURCE_DIR}/src/*.[ch]")
set(digests "")
foreach(source IN LISTS sources)
    file(SHA256 "${source}" digest)
    string(APPEND digests "${digest}")
endforeach()
string(SHA256 build_id "${digests}")
string(SUBSTRING "${build_id}" 0 16 build_id)
file(WRITE "${OUTPUT}" "#include \"base/version.h\"

const char yoke_version[] = \"${VERSION}\";
const char yoke_build_id[] = \"${build_id}\";
")
