// The checks that a record passes before its first operand is touched.
package tiny_check_pkg;
  import tiny_pkg::*;

  typedef struct packed {
    fault_e     fault;
    logic [4:0] word;  // of the record, for FAULT_ADDRESS
  } verdict_t;

  // A bit for each word that is reserved, or of no use to these two opcodes.
  localparam logic [31:0] ZERO_WORDS = 32'hff2a_082a;

  function automatic logic is_size(int size);
    return size >= 1 && size <= 4096;
  endfunction

  function automatic logic overlap(logic [31:0] a, a_bytes, b, b_bytes);
    return 33'(a) < 33'(b) + 33'(b_bytes) && 33'(b) < 33'(a) + 33'(a_bytes);
  endfunction

  function automatic longint span(int rows, logic [31:0] row_bytes, int last_row);
    return (longint'(rows) - 1) * longint'(row_bytes) + longint'(last_row);
  endfunction

  function automatic verdict_t check(record_t r, logic [31:0] job_base, job_bytes);
    layer_t l = decode(r);
    int tile_h = int'(r[14][7:0]), tile_w = int'(r[14][15:8]);
    int rows = l.h + l.top + l.bottom - l.kh, columns = l.w + l.left + l.right - l.kw;

    if (r[0][31:8] != 24'h01_0000) return {DESCRIPTOR, 5'd0};
    if (r[0][7:0] != MAX_POOL && r[0][7:0] != CLAMP) return {UNSUPPORTED, 5'd0};
    for (int word = 0; word < 32; word++) if (ZERO_WORDS[word] && r[word] != 0) return {DESCRIPTOR, 5'(word)};
    if (r[14][31:16] != 0 || tile_h * tile_w < 1 || tile_h * tile_w > 8) return {DESCRIPTOR, 5'd14};
    if (r[15] < 1 || r[15] > 1024) return {DESCRIPTOR, 5'd15};
    if (r[20][31:8] != 0) return {DESCRIPTOR, 5'd20};
    if (r[22][31:8] != 0) return {DESCRIPTOR, 5'd22};
    if (r[23][31:16] != 0 || l.act_min > l.act_max) return {DESCRIPTOR, 5'd23};

    if (!is_size(l.h) || !is_size(l.w)) return {RANGE, 5'd6};
    if (!is_size(l.cin) || !is_size(l.cout)) return {RANGE, 5'd7};
    if (!is_size(l.oh) || !is_size(l.ow)) return {RANGE, 5'd8};
    if (r[0][7:0] == CLAMP) begin
      if (r[8] != r[6]) return {UNSUPPORTED, 5'd8};
      if (r[12] != 32'h0101_0101) return {UNSUPPORTED, 5'd12};
      if (r[13] != 0) return {UNSUPPORTED, 5'd13};
    end
    if (l.kh * l.kw == 0 || l.stride_h * l.stride_w == 0) return {RANGE, 5'd12};
    if (l.top >= l.kh || l.bottom >= l.kh || l.left >= l.kw || l.right >= l.kw) return {RANGE, 5'd13};
    if (rows < 0 || l.oh != rows / l.stride_h + 1) return {RANGE, 5'd8};
    if (columns < 0 || l.ow != columns / l.stride_w + 1) return {RANGE, 5'd8};
    if (l.kh > 16 || l.kw > 16 || l.stride_h > 2 || l.stride_w > 2) return {UNSUPPORTED, 5'd12};
    if (l.cout != l.cin) return {UNSUPPORTED, 5'd7};
    if (r[22] != r[20]) return {UNSUPPORTED, 5'd22};
    if (r[15] > l.kh * l.kw) return {UNSUPPORTED, 5'd15};
    if (tile_h > l.oh || tile_w > l.ow) return {RANGE, 5'd14};

    if (l.input_row < l.w * l.cin) return {RANGE, 5'd9};
    if (l.output_row < l.ow * l.cout) return {RANGE, 5'd10};
    if (span(l.h, l.input_row, l.w * l.cin) > longint'(r[16])) return {RANGE, 5'd16};
    if (33'(l.input_base) + 33'(r[16]) > 33'h1_0000_0000) return {RANGE, 5'd2};
    if (span(l.oh, l.output_row, l.ow * l.cout) > longint'(r[18])) return {RANGE, 5'd18};
    if (33'(l.output_base) + 33'(r[18]) > 33'h1_0000_0000) return {RANGE, 5'd4};
    if (overlap(l.input_base, r[16], l.output_base, r[18])) return {RANGE, 5'd0};
    if (overlap(l.input_base, r[16], job_base, job_bytes)) return {RANGE, 5'd0};
    if (overlap(l.output_base, r[18], job_base, job_bytes)) return {RANGE, 5'd0};
    return {NO_FAULT, 5'd0};
  endfunction
endpackage
