// matmul and linear, as the factors that product_tiles.glsl and product_dots.glsl multiply.

PARAMETERS {
  Fold fold;
  uint rows;
  uint columns;
  uvec2 along_terms;
  Nest batch;
  uvec2 left_steps;  // To the next row or column, and to the next term.
  uvec2 right_steps;
  uint bias_step;
  uint activation;
} p;
OFFSETS(MatrixAt, p.batch)

// As Activation.
const uint kIdentity = 0, kRelu = 1, kGelu = 2, kGeluTanh = 3;

uvec2 origins;

void BeginMatrix(uint matrix) { origins = MatrixAt(matrix).xy; }

float Left(uint row, uint term) {
  return Load0(origins.x + row * p.left_steps.x + term * p.left_steps.y);
}

float Right(uint column, uint term) {
  return Load1(origins.y + column * p.right_steps.x + term * p.right_steps.y);
}

float Epilogue(uint column, float sum) {
  const float x = kType2 == kNone ? sum : sum + Load2(column * p.bias_step);
  if (p.activation == kIdentity) return x;
  if (p.activation == kRelu) return Relu(x);
  if (p.activation == kGelu) return Gelu(x);
  return x * Sigmoid(p.activation == kGeluTanh ? GeluTanhGate(x) : x);
}
