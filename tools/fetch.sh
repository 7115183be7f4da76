# shellcheck shell=bash
# Sourced by ./dev: fetches Python wheels into the folder $tools, without root.

: "${tools:?}"

pip_install() {
    local python=python3
    command -v python3 >/dev/null || die "python3 is needed to fetch tools, and is not on PATH"
    if ! python3 -m pip --version &>/dev/null; then
        python=$tools/pip/bin/python
        if ! "$python" -m pip --version &>/dev/null && ! python3 -m venv "$tools/pip" &>/dev/null; then
            command -v uv >/dev/null ||
                die "this Python has neither pip nor ensurepip: install pip (python3-pip on Debian) or uv"
            uv pip install --quiet --python python3 "$@"
            return
        fi
    fi
    PIP_ROOT_USER_ACTION=ignore PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0 "$python" -m pip install \
        --quiet --disable-pip-version-check --no-warn-conflicts --no-compile "$@"
}

# fetch FOLDER REQUIREMENTS: makes $tools/FOLDER hold the packages that the text REQUIREMENTS lists.
fetch() {
    local folder=$tools/$1
    if [[ -f $folder/fetched && $(<"$folder/fetched") == "$2" ]]; then return; fi
    echo "Fetching $1 into $folder" >&2
    rm -rf "$folder"
    mkdir -p "$folder"
    echo "$2" >"$folder/wanted"
    pip_install --only-binary :all: --target "$folder" --requirement "$folder/wanted"
    mv "$folder/wanted" "$folder/fetched"
}

# use PACKAGE...: puts the programs of these packages of tools/requirements.txt on PATH.
use() {
    local package
    for package; do
        fetch "$package" "$(grep "^$package==" tools/requirements.txt)"
        export PATH=$tools/$package/bin:$PATH PYTHONPATH=$tools/$package${PYTHONPATH:+:$PYTHONPATH}
    done
}

# Prefers the machine's own CMake and Ninja, if they are there and new enough.
use_cmake() {
    mkdir -p "$tools"
    grep '^cmake_minimum_required' CMakeLists.txt >"$tools/new_enough.cmake"
    cmake -P "$tools/new_enough.cmake" &>/dev/null || use cmake
    ninja --version &>/dev/null || use ninja
}
