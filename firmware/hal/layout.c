/* Built with a user's driver, whose own <retrosoc/hal/npu.h> must agree with the one that plans are built with. */
#include <retrosoc/hal/npu.h>
#include <stddef.h>

#define SIZE(type, bytes) _Static_assert(sizeof(type) == bytes, #type " must have " #bytes " bytes")
#define AT(type, field, offset) _Static_assert(offsetof(type, field) == offset, #type "." #field " must be at offset " #offset)

_Static_assert(RS_OK == 0 && RS_EINVAL == -1 && RS_ETIMEOUT == -4 && RS_EIO == -5 && RS_ENOTSUP == -6,
               "rs_status_t must have retroSoC's values");
SIZE(rs_timeout_t, 4);

SIZE(rs_npu_capability_t, 40);
AT(rs_npu_capability_t, flags, 8);
AT(rs_npu_capability_t, numeric_profile, 12);
AT(rs_npu_capability_t, op_mask, 36);

SIZE(rs_npu_job_t, 16);
AT(rs_npu_job_t, descriptor_address, 0);
AT(rs_npu_job_t, descriptor_count, 4);
AT(rs_npu_job_t, job_id, 8);

SIZE(rs_npu_status_t, 20);
AT(rs_npu_status_t, flags, 0);
AT(rs_npu_status_t, job_id, 4);
AT(rs_npu_status_t, result_code, 8);
AT(rs_npu_status_t, completed_descriptors, 12);

SIZE(rs_npu_error_t, 16);
AT(rs_npu_error_t, code, 0);
AT(rs_npu_error_t, address, 4);
AT(rs_npu_error_t, descriptor_index, 8);

SIZE(rs_npu_counters_t, 88);
AT(rs_npu_counters_t, job_id, 0);
AT(rs_npu_counters_t, active_cycles, 8);
AT(rs_npu_counters_t, clock_pause_cycles, 16);
AT(rs_npu_counters_t, useful_macs, 24);
AT(rs_npu_counters_t, pack_cycles, 32);
AT(rs_npu_counters_t, local_bank_stall_cycles, 40);
AT(rs_npu_counters_t, dma_read_bytes, 48);
AT(rs_npu_counters_t, dma_write_bytes, 56);
AT(rs_npu_counters_t, dma_stall_cycles, 64);
AT(rs_npu_counters_t, requant_stall_cycles, 72);
