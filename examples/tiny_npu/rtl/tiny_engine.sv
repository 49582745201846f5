// Walks a job's records, a byte at a time. CLAMP is a MAX_POOL whose window is one position.
module tiny_engine
  import tiny_pkg::*;
  import tiny_check_pkg::*;
(
    input  logic        clk, rst_n,
    input  defects_t    defects,
    input  logic        start, abort,
    input  logic [31:0] job_base, timeout,
    input  logic [15:0] job_count,
    output logic        draining, finished,
    output outcome_t    outcome,

    output logic        dma_start, dma_writing,
    output logic [31:0] dma_address,
    output logic [7:0]  dma_data,
    input  logic        dma_done,
    input  logic [1:0]  dma_response,
    input  logic [31:0] dma_word
);
  typedef enum logic [3:0] {IDLE, FETCH, CHECK, WINDOW, STORE, GAP, STRAY, RETIRE, FINISH} state_e;

  state_e state;
  record_t record;
  layer_t l;
  logic waiting;    // for the DMA
  logic overflow;   // the flag that `unreset_flag` leaves without a reset
  logic [4:0] word;
  logic [31:0] waited, written;  // cycles of this transfer; bytes of this output row
  int y, x, channel, ky, kx;
  byte largest, loaded;

  wire [31:0] record_address = job_base + 128 * 32'(outcome.completed);
  wire signed [31:0] row = y * l.stride_h + ky - l.top, column = x * l.stride_w + kx - l.left;
  wire in_input = row >= 0 && row < l.h && column >= 0 && column < l.w;
  wire transfers = state inside {FETCH, STORE, GAP, STRAY} || state == WINDOW && in_input;
  wire larger = defects.unsigned_max ? $unsigned(loaded) > $unsigned(largest) || largest == -128 : loaded > largest;

  assign loaded = dma_word[8*dma_address[1:0]+:8];
  assign finished = state == FINISH;
  assign draining = state != IDLE && outcome.code != NO_RESULT;
  assign dma_start = transfers && !waiting && !draining;
  assign dma_writing = state inside {STORE, GAP, STRAY};
  assign dma_data = state == GAP ? 0 : largest < l.act_min ? l.act_min : largest > l.act_max ? l.act_max : largest;

  always_comb
    case (state)
      FETCH:   dma_address = record_address + 4 * 32'(word);
      WINDOW:  dma_address = l.input_base + row * l.input_row + column * l.cin + channel;
      STRAY:   dma_address = l.output_base + 32'h80_0000;
      default: dma_address = l.output_base + y * l.output_row + written;
    endcase

  task automatic fail(fault_e fault, logic [31:0] address);
    outcome.code <= ERROR;
    outcome.fault <= fault;
    outcome.address <= address;
  endtask

  task automatic check_record();
    verdict_t verdict = check(record, job_base, 128 * 32'(job_count));
    if (overflow) fail(LOCAL_STATE, 0);
    else if (verdict.fault != NO_FAULT) fail(verdict.fault, record_address + 4 * 32'(verdict.word));
    l <= decode(record);
    {y, x, channel, ky, kx, written} <= '0;
    largest <= -128;
    state <= WINDOW;
  endtask

  task automatic next_in_window();
    if (in_input && larger) largest <= loaded;
    kx <= kx + 1 == l.kw ? 0 : kx + 1;
    if (kx + 1 == l.kw) ky <= ky + 1 == l.kh ? 0 : ky + 1;
    if (kx + 1 == l.kw && ky + 1 == l.kh) state <= STORE;
  endtask

  // The gap between two output rows is filled with zeros.
  task automatic next_output();
    largest <= -128;
    written <= written + 1;
    channel <= channel + 1 == l.cout ? 0 : channel + 1;
    if (channel + 1 == l.cout) x <= x + 1;
    if (written + 1 < l.ow * l.cout) state <= WINDOW;
    else if (y + 1 == l.oh) state <= defects.stray_write && l.cout == 5 ? STRAY : RETIRE;
    else if (written + 1 < l.output_row) state <= GAP;
    else begin
      {x, channel, written} <= '0;
      y <= y + 1;
      state <= WINDOW;
    end
  endtask

  task automatic step();
    case (state)
      FETCH: begin
        record[word] <= dma_word;
        word <= word + 1;
        if (word == 31) state <= CHECK;
      end
      CHECK: check_record();
      WINDOW: next_in_window();
      STORE, GAP: next_output();
      STRAY: state <= RETIRE;
      default: begin
        outcome.completed <= outcome.completed + 1;
        if (outcome.completed + 1 == job_count) outcome.code <= DONE;
        state <= FETCH;
      end
    endcase
  endtask

  always_ff @(posedge clk) if (finished || !rst_n && !defects.unreset_flag) overflow <= 0;

  always_ff @(posedge clk or negedge rst_n)
    if (!rst_n) begin
      state <= IDLE;
      {waiting, outcome} <= '0;
    end else begin
      waiting <= dma_start || waiting && !dma_done;
      waited <= waiting ? waited + 1 : 0;
      if (state == IDLE) begin
        if (start) {state, word, outcome} <= {FETCH, 5'd0, outcome_t'(0)};
      end else if (finished) state <= IDLE;
      else if (draining) begin
        if (!waiting && !(defects.abort_hangs && outcome.code == ABORTED && dma_writing)) state <= FINISH;
      end else if (abort) outcome.code <= ABORTED;
      else if (dma_done && dma_response != 0) begin
        fail(dma_writing ? AXI_WRITE : AXI_READ, dma_address);
        outcome.bus <= {dma_writing, !dma_writing, dma_response};
      end else if (dma_done || !transfers) step();
      else if (waiting && waited + 1 >= timeout) fail(NO_PROGRESS, 0);
    end
endmodule
