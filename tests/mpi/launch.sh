#!/usr/bin/env bash
# launch.sh MPIEXEC RANKS PROGRAM [ARGUMENT...]: runs ranks on this machine only, over shared memory and loopback,
# even if they are more than its cores.
set -euo pipefail

# MPICH
unset HYDRA_HOST_FILE
export HYDRA_RMK=user HYDRA_LAUNCHER=fork HYDRA_IFACE=lo UCX_TLS=self,sm FI_PROVIDER=tcp FI_TCP_IFACE=lo

# Open MPI
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo OMPI_MCA_ras=^slurm
export OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none
export PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe PRTE_MCA_hwloc_default_binding_policy=none
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
# By default all of a user's jobs share this folder, and one that ends removes it under one that starts.
export OMPI_MCA_orte_top_session_dir=${TMPDIR:-/tmp}/tutti-ompi.$UID.$$

exec "$1" -host localhost -n "${@:2}"
