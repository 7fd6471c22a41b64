// Each way that people write a matmul loads as it is, and trains as `naive` does.
#include <list>

#include "support/program.h"
#include "tests/helpers/own_kernels.h"

namespace mnisttrain {
namespace {

const std::string kFor = "#define FOR(i, n) for (int i = 0; i < (int)(n); i++)\n";

// Sets `cell` from the sum s of `term` over p.
std::string form(const std::string& head, const std::string& m, const std::string& n,
                 const std::string& k, const std::string& term, const std::string& cell) {
  return fmt::format(
      "{}{} {{ FOR(i, {}) FOR(j, {}) {{ float s = 0; FOR(p, {}) s += {}; {}; }} }}\n", kFor, head,
      m, n, k, term, cell);
}

const std::string kSizesFirst =
    form("void mm(size_t m, size_t k, size_t n, float* restrict a, float* b, float* c)", "m", "n",
         "k", "a[i*k+p] * b[p*n+j]", "c[i*n+j] = s");

std::vector<OwnKernel> forms() {
  return {
      {"textbook.c",
       "\xef\xbb\xbf" + replace_all(c_kernel(kRightLoops + "printf(\"{ hello\\n\");",
                                             "#include <stdio.h>\nint absent(void);") +
                                        "int main() { return absent(); }",
                                    "\n", "\r\n"),
       "matmul(A, B, C, m, n, k), row-major"},
      {"judge.cpp",
       form(
           "extern \"C\" void solve(const float* A, const float* B, float* C, int M, int N, int K)",
           "M", "K", "N", "A[i*N+p] * B[p*K+j]", "C[i*K+j] = s"),
       "solve(A, B, C, m, k, n)"},
      {"sizes_first.h", "#include <stddef.h>\n" + kSizesFirst, "mm(m, k, n, A, B, C)"},
      {"c_first.c",
       form("typedef float real;\nstatic inline void f(real* o, real* x, real* w, long a, short b, "
            "unsigned c)",
            "b", "c", "a", "x[i*a+p] * w[p*c+j]", "o[i*c+j] = s"),
       "f(C, A, B, k, m, n)"},
      {"alpha_beta.cc",
       "namespace ns {\n" +
           form("template <class T> void sgemm(int M, int N, int K, float alpha, const T* A, const "
                "T* B, float beta, T* C)",
                "M", "N", "K", "A[i*K+p] * B[p*N+j]", "C[i*N+j] = alpha * s + beta * C[i*N+j]") +
           "}",
       "ns::sgemm(m, n, k, alpha, A, B, beta, C)"},
      {"tutorial.c",
       form("void MY_MMult(int m, int n, int k, float* a, int lda, float* b, int ldb, float* c, "
            "int ldc)",
            "m", "n", "k", "a[p*lda+i] * b[j*ldb+p]", "c[j*ldc+i] += s"),
       "column-major, with A m×k and B k×n; it is given zeros"},
      {"six_sizes.c",
       form("void f(float* A, float* B, float* C, int ar, int ac, int br, int bc, int cr, int cc)",
            "cr", "cc", "br", "A[i*ac+p] * B[p*bc+j]", "C[i*cc+j] = s"),
       "f(A, B, C, m, k, k, n, m, n)"},
      {"square.c",
       form("void f(int n, float A[n][n], float B[n][n], float C[n][n])", "n", "n", "n",
            "A[i][p] * B[p][j]", "C[i][j] = s"),
       "square matrices only"},
      {"cblas.cpp",
       form("enum Order { Row = 101 };\nenum Op { No = 111, Yes };\nvoid cblas_sgemm(Order o, Op "
            "ta, Op tb, int m, int n, int k, float al, const float* a, int lda, const float* b, "
            "int ldb, float be, float* c, int ldc)",
            "m", "n", "k",
            "(ta == No ? a[i*lda+p] : a[p*lda+i]) * (tb == No ? b[p*ldb+j] : b[j*ldb+p])",
            "c[i*ldc+j] = al * s + (be ? be * c[i*ldc+j] : 0)"),
       "(101, transa, transb"},
      {"fortran.c",
       form("void sgemm_(char* ta, char* tb, int* m, int* n, int* k, float* al, float* a, int* "
            "lda, float* b, int* ldb, float* be, float* c, int* ldc)",
            "*m", "*n", "*k",
            "(*ta == 'N' ? a[p**lda+i] : a[i**lda+p]) * (*tb == 'N' ? b[j**ldb+p] : b[p**ldb+j])",
            "c[j**ldc+i] = *al * s + (*be ? *be * c[j**ldc+i] : 0)"),
       "column-major"},
      {"own_form.cpp",
       form("void multiply(const mnisttrain::Product& x)", "x.m()", "x.n()", "x.k()",
            "x.a(i, p) * x.b(p, j)", "x.store(i, j, s)"),
       "own form"},
      {"stated.c",
       "/* mnisttrain: --pad 8 --adds-to-c --signature A,B,C,m,n,k,8 --cflags -DONE=1 */\n" +
           form("void f(float* a, float* b, float* c, int m, int n, int k, int t)", "m",
                "n / t * t", "k", "a[i*k+p] * b[p*n+j]", "c[i*n+j] += ONE * s"),
       "multiples of 8"},
      {"pow2.c",
       "// mnisttrain: --pad pow2\n" +
           form("void f(float* a, float* b, float* c, int x, int y, int z)", "z", "x", "y",
                "a[i*y+(p&(y-1))] * b[p*x+j]", "c[i*x+j] = s"),
       "f(A, B, C, n, k, m)"},
      {"extra.C",
       "// mnisttrain: --signature A,B,C,size,2\n" +
           form("void f(float* a, float* b, float* c, int n, int two)", "n", "n", "n",
                "a[i*n+p] * b[p*n+j]", "c[i*n+j] = s * two / 2"),
       "f(A, B, C, size, 2)"},
      {"helper.c",
       c_kernel("\n#pragma omp parallel for\nFOR(i, M) row(A + i*K, B, C + i*N, 1, N, K);",
                form("void row(const float* a, const float* b, float* c, int m, int n, int k)", "m",
                     "n", "k", "a[p] * b[p*n+j]", "c[j] = s") +
                    "int same(float* a, float* b, float* c, int n) { return 1; }"),
       "matmul("},
  };
}

using OwnForms = OwnKernelsTest;
TEST_P(OwnForms, LoadAndTrain) { expect_to_train_as_naive_does(GetParam()); }
INSTANTIATE_TEST_SUITE_P(, OwnForms, testing::ValuesIn(forms()), kernel_name);

using OwnFile = OwnKernelTest;

TEST_F(OwnFile, TheStarterPassesTheWholeCheckAndIsNotReplaced) {
  EXPECT_EQ(run_here({"new", "mine.cpp"}).status, 0);
  const Json event = check("mine.cpp");
  EXPECT_EQ(event["outcome"], "passed");
  EXPECT_GT(event["cases"], 100);
  EXPECT_TRUE(event["diagnosis"].is_null());
  EXPECT_EQ(run_here({"new", "mine.cpp"}).status, 2);
}

TEST_F(OwnFile, ALibraryIsReadWithOrWithoutTypes) {
  const std::string text = "#include <stddef.h>\n#define restrict\n" + kSizesFirst;
  for (const char* language : {"c", "c++"}) {
    ASSERT_TRUE(run_program({find_program("cc").value(), "-shared", "-fPIC", "-x", language,
                             folder.write("a.c", text), "-o", folder / "a.so"})
                    .succeeded);
    for (const char* name : {"a.so", "a.so:mm"})
      EXPECT_THAT(plain_text(check(name, {"--shapes", "3x4x5"})["convention"]),
                  HasSubstr("(m, k, n, A, B, C)"))
          << language;
  }
}

TEST_F(OwnFile, TheCacheFollowsTheHeadersAndTheFlags) {
  const std::string name = "a $(b) 'c'/\"d\" `e`, ü.c";
  folder.write(name, c_kernel(kRightLoops + "C[0] += WRONG;", "#include \"../wrong.h\""));
  const auto passes = [&](const std::string& header, const std::string& flag) {
    folder.write("wrong.h", header);
    return check(name, {"--shapes", "2x2x2", "--cflags", flag})["passed"];
  };
  EXPECT_TRUE(passes("#define WRONG X", "-DX=0"));
  EXPECT_FALSE(passes("#define WRONG X", "-DX=1"));
  EXPECT_FALSE(passes("#define WRONG 1", "-DX=0"));
}

TEST_F(OwnFile, RunsMayCompileTheSameFileAtOnce) {
  folder.write("a.c", c_kernel(kRightLoops));
  std::list<Program> programs;
  for (int i = 0; i < 4; ++i)
    programs.emplace_back(split("check,--gemm,a.c,--shapes,3x4x5"), setup());
  for (Program& program : programs) EXPECT_EQ(program.finish().status, 0);
}

TEST_F(OwnFile, WhatCannotBeLoadedSaysWhatToType) {
  const auto message = [&](const std::string& text, const std::string& gemm = "a.c") {
    folder.write("a.c", text);
    const Outcome outcome = train(gemm);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  const std::string two =
      c_kernel(kRightLoops) + replace_all(c_kernel(kRightLoops), "matmul", "other");
  EXPECT_THAT(message(two), AllOf(HasSubstr("--gemm a.c:matmul"), HasSubstr("--gemm a.c:other")));
  EXPECT_EQ(train("a.c:other").status, 0);
  EXPECT_THAT(message(two, "a.c:third"), HasSubstr("It defines matmul, other"));
  EXPECT_THAT(message(c_kernel("C[0] = oops;")),
              AllOf(HasSubstr("a.c:4:"), HasSubstr("C[0] = oops;")));
  EXPECT_EQ(check("a.c")["outcome"], "not_compiled");
  EXPECT_THAT(message("", "absent.c"), HasSubstr("cannot open absent.c"));
  EXPECT_THAT(message(std::string(5 << 20, ' ')), HasSubstr("4.00 MiB"));
  folder.write("a.c", c_kernel(kRightLoops));
  const Outcome bare = run({"check", "--gemm", "a.c"}, setup() + "; export PATH=/nowhere");
  EXPECT_EQ(bare.status, 3);
  EXPECT_THAT(bare.err, HasSubstr("no compiler cc"));
}

TEST_F(OwnFile, TheWrapperForOtherTypesWorksAsItIsPasted) {
  for (const std::string& text :
       {form("void f(int M, int N, int K, double* A, double* B, double* C)", "M", "N", "K",
             "A[i*K+p] * B[p*N+j]", "C[i*N+j] = s"),
        form("void f(float** A, float** B, float** C, int n)", "n", "n", "n", "A[i][p] * B[p][j]",
             "C[i][j] = s"),
        form("typedef struct { float* x; int h, w; } Matrix;\nvoid f(Matrix A, Matrix B, Matrix C)",
             "C.h", "C.w", "A.w", "A.x[i*A.w+p] * B.x[p*B.w+j]", "C.x[i*C.w+j] = s")}) {
    folder.write("a.c", text);
    const std::string advice = train("a.c").err;
    ASSERT_THAT(advice, HasSubstr("\nvoid flat_matmul"));
    folder.write("a.c", text + advice.substr(advice.find("\nvoid flat_matmul")));
    EXPECT_EQ(check("a.c", {"--shapes", "3x4x5"})["outcome"], "passed") << advice;
  }
}

}  // namespace
}  // namespace mnisttrain
