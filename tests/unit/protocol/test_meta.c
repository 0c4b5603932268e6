#include "tests/unit/protocol/transcript.h"

TEST(returns_flags_in_the_order_asked) {
    expect("ms a 2 F7 T60 c s k~hi~mg a Oxy t s f c k h l v~mg a h~",
           "HD c100 s2 ka~VA 2 Oxy t60 s2 f7 c100 ka h0 l0~hi~HD h1~");
    expect("mg a s v k t Oxy~md a Oxy c k~ma a t k~ms a 1 MR c~x~",
           "EN ka Oxy~NF Oxy ka~NF ka~NS c0~");
}

TEST(a_ttl_depends_on_the_flags_before_it) {
    expect("ms a 0 T60~~mg a t T90~mg a T30 t~", "HD~HD t60~HD t30~");
    expect("mg a t N30~mg b N30 t~mg c N30 T60 t~mg d T60 N30 t~",
           "HD t-1 W~HD t30 W~HD t60 W~HD t30 W~");
}

TEST(quiet_hides_only_the_usual_outcome) {
    expect("mg a q~ms a 1 q~1~ma a q v~mg a q v~ms a 1 q ME~x~md a q~md a q~ma b q N0~mg a q Z~mn~",
           "VA 1~2~NS~NF~CLIENT_ERROR invalid flag~MN~");
}

TEST(leases_have_one_winner) {
    expect("mg a N30~mg a N30~ms a 1 T20~x~mg a R10~mg a R30~mg a~", "HD W~HD Z~HD~HD~HD W~HD Z~");
    expect("ms a 1~x~md a I T30~mg a t~mg a v~ms a 1 I C1~y~mg a v~",
           "HD~HD~HD t30 X W~VA 1 Z X~x~HD~VA 1 Z X~y~");
}

TEST(compares_and_chooses_tokens) {
    expect(
        "ms a 1 E7~x~mg a C7 v c~mg a C8 v~ms a 1 C0~y~md a C0~md a C7 x E9~mg a s c~md a C9~mg a~",
        "HD~HD c7~VA 1~x~EX~EX~HD~HD s0 c9~HD~EN~");
}

TEST(appends_and_counts) {
    expect("ms a 1 MA~b~ms a 1 MA N30 F3~b~ms a 1 MP s~a~mg a v t f~",
           "NS~HD~HD s2~VA 2 t30 f3~ab~");
    expect("ma a N0 J999 v~ma a v t~ma a MD D995 T9 t v~ma a M? v~",
           "VA 3~999~VA 4 t-1~1000~VA 1 t9~5~CLIENT_ERROR invalid mode for ma M token~");
}

TEST(keys_may_be_base64) {
    expect("ms YSBi 1 b k~x~mg YSBi v k b~mg YSBi~", "HD kYSBi b~VA 1 kYSBi b~x~EN~");
    expect("ms YQ== 1 b~x~ms YWI= 1 b k~y~get a ab~me YQ== b~",
           "HD~HD kYWI= b~VALUE a 0 1~x~VALUE ab 0 1~y~END~ME YQ== exp=-1 la=0 cas=100 fetch=yes "
           "cls=1 size=2~");
    expect("mg YQ b~mg !!!! b~",
           "CLIENT_ERROR error decoding key~CLIENT_ERROR error decoding key~");
}

TEST(a_bad_flag_swallows_the_value) {
    expect("ms a 2 q Z~mn~ms a 2 MZ~mn~ms a 2 k k~mn~ms a x~mn~",
           "CLIENT_ERROR invalid flag~CLIENT_ERROR invalid mode for ms M token~"
           "CLIENT_ERROR duplicate flag~CLIENT_ERROR bad command line format~MN~");
    expect("mg a O{31}~mg a O{32}~", "EN O{31}~CLIENT_ERROR opaque token too long~");
}

TEST(an_oversized_value_removes_the_old_one) {
    expect("ms a 1~x~ms a 20001 q ME~{20001}~mg a~",
           "HD~SERVER_ERROR object too large for cache~EN~");
}

TEST(the_longest_reply_fits) {
    expect("ms {250} 0 F4294967295 T2592000 E18446744073709551615~~mg {250} k O{31} c f h l s t v~",
           "HD~VA 0 k{250} O{31} c18446744073709551615 f4294967295 h0 l0 s0 t2592000~~");
}

TEST(an_unavailable_cluster_gives_an_error_or_a_miss) {
    expect_failure(BYTES("md a q\r\n"), STATUS_UNAVAILABLE,
                   BYTES("SERVER_ERROR cluster unavailable\r\n"));
    expect_failure(BYTES("mg a N30 k\r\n"), STATUS_UNAVAILABLE, BYTES("EN ka\r\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(returns_flags_in_the_order_asked),
        cmocka_unit_test(a_ttl_depends_on_the_flags_before_it),
        cmocka_unit_test(quiet_hides_only_the_usual_outcome),
        cmocka_unit_test(leases_have_one_winner),
        cmocka_unit_test(compares_and_chooses_tokens),
        cmocka_unit_test(appends_and_counts),
        cmocka_unit_test(keys_may_be_base64),
        cmocka_unit_test(a_bad_flag_swallows_the_value),
        cmocka_unit_test(an_oversized_value_removes_the_old_one),
        cmocka_unit_test(the_longest_reply_fits),
        cmocka_unit_test(an_unavailable_cluster_gives_an_error_or_a_miss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
