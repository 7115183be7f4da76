#!/usr/bin/env bash
# shellcheck disable=SC2154 # Variables come from common.sh.
# What the installed headers and libraries show to a program.
source "$(dirname "$0")/common.sh"

c_header=$prefix/$includedir/tutti/tutti.h
shared=$prefix/$libdir/libtutti.so
strict=(-Wall -Wextra -pedantic -Werror -I"$prefix/$includedir")

# Those that need an MPI are left to tests/mpi.
public_headers() {
    find "$prefix/$includedir" -type f ! -name 'mpi.h*' \( -name '*.h' -o -name '*.hpp' \) | sort
}

each_header_compiles_alone() {
    local header
    while read -r header; do
        echo "$header"
        # Twice, to try the include guard.
        printf '#include "%s"\n' "$header" "$header" >alone.c
        "$CXX" -std=c++17 "${strict[@]}" -fsyntax-only -x c++ alone.c
        if [[ $header == *.h ]]; then "$CC" -std=c99 "${strict[@]}" -fsyntax-only alone.c; fi
    done < <(public_headers)
    [[ -e alone.c ]] || fail "no header is installed"
}

two_files_with_every_header_link() {
    public_headers | sed 's/.*/#include "&"/' | tee first.cpp >second.cpp
    echo 'int main() { return tutti_last_error() == nullptr; }' >>first.cpp
    "$CXX" -std=c++17 "${strict[@]}" first.cpp second.cpp "$shared" -pthread -o both
    LD_LIBRARY_PATH=$prefix/$libdir ./both
}

# The macros, types and enumerators of a C file. The last two are read from its debug information.
declared_names() {
    "$CC" -std=c99 -g -fno-eliminate-unused-debug-types -c -x c "$1" -o names.o
    {
        "$CC" -std=c99 -dM -E -x c "$1" | awk '{ sub(/\(.*/, "", $2); print $2 }'
        readelf --debug-dump=info names.o | awk '
            /DW_TAG_/ { wanted = /DW_TAG_(typedef|enumerator|enumeration_type|structure_type|union_type)/ }
            wanted && /DW_AT_name/ { print $NF }'
    } | sort -u
}

c_header_has_only_prefixed_names() {
    grep '^#include <' "$c_header" >system.h
    declared_names system.h >system_names
    declared_names "$c_header" | comm -23 - system_names >names
    grep -x tutti_task names
    if grep -vE '^(tutti|TUTTI)_' names; then fail "these names have no prefix"; fi
}

functions_of() {
    "$CC" -E -P -x c "$1" | grep -oP '\btutti_\w+(?=\((?!\*))' | sort -u
}

libraries_export_what_the_c_headers_declare() {
    nm --dynamic --defined-only "$shared" | awk '{ print $3 }' | sort >exported
    if grep -v '^tutti_' exported; then fail "these symbols have no prefix"; fi
    nm --extern-only --defined-only "$prefix/$libdir/libtutti.a" | awk 'NF == 3 { print $3 }' | sort |
        diff exported -
    functions_of "$c_header" | diff - <(grep -v '^tutti_parla_' exported)
    functions_of "$prefix/$includedir/tutti/parla/tutti_parla.h" | diff - <(grep '^tutti_parla_' exported)
}

soname_is_versioned() {
    local soname
    soname=$(dynamic_entries SONAME "$shared")
    [[ $soname =~ ^libtutti\.so\.[0-9]+$ ]] || fail "the SONAME is '$soname'"
    [[ $(readlink "$shared") == "$soname" ]] || fail "libtutti.so does not link to $soname"
    [[ $(readlink "$prefix/$libdir/$soname") == "libtutti.so.$version" ]] || fail "$soname is a wrong link"
}

needs_only_libc_and_libgcc() {
    dynamic_entries NEEDED "$shared" >needed
    grep '^libc\.so' needed
    # The C library comes in several files.
    if grep -vE '^(lib(c|m|dl|pthread|rt|util|gcc_s)\.so|ld-linux)' needed; then fail "these are needed too"; fi
}

"$1"
