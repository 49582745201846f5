// What the parts of the tiny NPU share.
package tiny_pkg;
  localparam logic [7:0] MAX_POOL = 5, CLAMP = 8;

  typedef enum logic [2:0] {NO_RESULT, DONE, ERROR, ABORTED} result_e;
  typedef enum logic [3:0] {
    NO_FAULT, DESCRIPTOR, UNSUPPORTED, RANGE, AXI_READ, AXI_WRITE, NO_PROGRESS = 8, LOCAL_STATE = 9
  } fault_e;

  typedef logic [31:0][31:0] record_t;

  // The fields of a record that MAX_POOL and CLAMP use.
  typedef struct packed {
    int h, w, cin, cout, oh, ow;
    int kh, kw, stride_h, stride_w, top, bottom, left, right;
    logic [31:0] input_base, input_row, output_base, output_row;
    byte act_min, act_max;
  } layer_t;

  function automatic layer_t decode(record_t r);
    layer_t l;
    l.h = int'(r[6][15:0]);         l.w = int'(r[6][31:16]);
    l.cin = int'(r[7][15:0]);       l.cout = int'(r[7][31:16]);
    l.oh = int'(r[8][15:0]);        l.ow = int'(r[8][31:16]);
    l.kh = int'(r[12][7:0]);        l.kw = int'(r[12][15:8]);
    l.stride_h = int'(r[12][23:16]); l.stride_w = int'(r[12][31:24]);
    l.top = int'(r[13][7:0]);       l.bottom = int'(r[13][15:8]);
    l.left = int'(r[13][23:16]);    l.right = int'(r[13][31:24]);
    l.input_base = r[2];            l.input_row = r[9];
    l.output_base = r[4];           l.output_row = r[10];
    l.act_min = r[23][7:0];         l.act_max = r[23][15:8];
    return l;
  endfunction

  typedef struct packed {
    result_e     code;
    fault_e      fault;
    logic [31:0] address;
    logic [3:0]  bus;        // direction and response, as in FAULT_INFO
    logic [15:0] completed;
  } outcome_t;

  // Each is switched on by a plusarg of its name, so that one build serves for all.
  typedef struct packed {
    logic unsigned_max;    // MAX_POOL compares its bytes without their sign
    logic stray_write;     // a layer of 5 channels stores one more byte, 8 MiB past its output
    logic impatient_read;  // ARVALID falls for a cycle when the memory is not ready
    logic ignored_error;   // a read that the memory refuses is taken as good
    logic unreset_flag;    // a fault flag has no reset, so the first job may fail
    logic abort_hangs;     // ABORT during a store waits for ever
    logic unmasked_irq;    // the interrupt line ignores IRQ_ENABLE
  } defects_t;

  function automatic defects_t chosen_defects();
    defects_t d;
    d.unsigned_max = $test$plusargs("unsigned_max") != 0;
    d.stray_write = $test$plusargs("stray_write") != 0;
    d.impatient_read = $test$plusargs("impatient_read") != 0;
    d.ignored_error = $test$plusargs("ignored_error") != 0;
    d.unreset_flag = $test$plusargs("unreset_flag") != 0;
    d.abort_hangs = $test$plusargs("abort_hangs") != 0;
    d.unmasked_irq = $test$plusargs("unmasked_irq") != 0;
    return d;
  endfunction
endpackage
