# The example that needs MPI, which `make` alone leaves out. Included by the Makefile.

# The first that works is taken. If none does, the example is not built, and its tests are skipped.
MPICC ?= mpicc.mpich mpicc mpicc.openmpi

test-programs: $(BUILD)/examples/mpi/heat
$(BUILD)/examples/mpi/heat: examples/mpi/heat.c | $(LIBRARY)
	@examples/mpi/find-tools $(@D)/tools $(MPICC)
	[ -e $(@D)/tools/missing ] || $(@D)/tools/mpicc $(PROJECT_CFLAGS) $< -o $@ $(LINK_LIBRARY)
