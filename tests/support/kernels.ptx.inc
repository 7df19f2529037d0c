// The simulator knows these kernels by name.
R"ptx(
.version 7.0
.target sm_75
.address_size 64

.visible .entry test_spin(.param .u64 flag_param)
{
  .reg .b64 %flag;
  .reg .b32 %value;
  .reg .pred %closed;
  ld.param.u64 %flag, [flag_param];
AGAIN:
  ld.volatile.global.u32 %value, [%flag];
  setp.eq.u32 %closed, %value, 0;
  @%closed bra AGAIN;
  ret;
}

.visible .entry test_sleep(.param .u64 ns_param)
{
  .reg .b64 %end, %now;
  .reg .pred %early;
  ld.param.u64 %end, [ns_param];
  mov.u64 %now, %globaltimer;
  add.u64 %end, %end, %now;
AGAIN:
  mov.u64 %now, %globaltimer;
  setp.lt.u64 %early, %now, %end;
  @%early bra AGAIN;
  ret;
}

.visible .entry test_fault()
{
  .reg .b64 %unmapped;
  .reg .b32 %value;
  mov.u64 %unmapped, 256;
  mov.u32 %value, 1;
  st.volatile.global.u32 [%unmapped], %value;
  ret;
}

.visible .entry test_add(.param .u64 data_param, .param .f32 value_param, .param .u32 n_param)
{
  .reg .b64 %address, %offset;
  .reg .b32 %index, %block, %width, %n;
  .reg .f32 %value, %sum;
  .reg .pred %outside;
  ld.param.u64 %address, [data_param];
  ld.param.f32 %value, [value_param];
  ld.param.u32 %n, [n_param];
  mov.u32 %block, %ctaid.x;
  mov.u32 %width, %ntid.x;
  mov.u32 %index, %tid.x;
  mad.lo.u32 %index, %block, %width, %index;
  setp.ge.u32 %outside, %index, %n;
  @%outside bra DONE;
  mul.wide.u32 %offset, %index, 4;
  add.u64 %address, %address, %offset;
  ld.global.f32 %sum, [%address];
  add.f32 %sum, %sum, %value;
  st.global.f32 [%address], %sum;
DONE:
  ret;
}
)ptx"
