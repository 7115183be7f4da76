#!/usr/bin/env bash
# usage: coverage.sh HEADER_FOLDER
#
# The C++ headers make every C call, and set every field of the structs that calls take.
set -euo pipefail
cd "$1"

# Task::set_body does the work of both with tutti_task_set_closure.
replaced='tutti_task_set_body|tutti_task_set_drop'

code() {
    sed 's,//.*,,' "$@"
}

calls() {
    code tutti.h mpi.h | grep -oP '\btutti_\w+(?=\((?!\*))' | grep -vxE "$replaced"
}

# Lines of STRUCT FIELD, without the flags of which there are none.
fields() {
    awk '/^typedef struct tutti_([a-z_]+_options|array_declaration|kernel_group|requirement) {/ { type = $3; next }
        /^}/ { type = "" }
        /^ *\/\// { unused = /None is defined yet/; next }
        type && !unused && !/struct_size/ { gsub(/[*;]/, "", $NF); print type, $NF }
        { unused = 0 }' tutti.h
}

missing=()
everything=$(code cpp/*.hpp mpi.hpp)
mapfile -t all_calls < <(calls)
for call in "${all_calls[@]}"; do
    grep -qw "$call" <<<"$everything" || missing+=("$call")
done
mapfile -t all_fields < <(fields)
for line in "${all_fields[@]}"; do
    read -r type field <<<"$line"
    mapfile -t makers < <(grep -lw "$type" cpp/*.hpp)
    grep -qE "\.$field = " /dev/null "${makers[@]}" || missing+=("$type.$field")
done

echo "${#all_calls[@]} calls and ${#all_fields[@]} fields; these have no C++ form: ${missing[*]:-none}"
((${#all_calls[@]} > 100 && ${#all_fields[@]} > 50 && ${#missing[@]} == 0))
