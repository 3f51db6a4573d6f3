import pytest
import torch

from hogdet.ops.rows import row_products, row_sums


@pytest.mark.parametrize("count", [0, 1, 7, 301])
@pytest.mark.parametrize(("vectors", "width"), [(1, 32), (3, 544), (2, 0)])
def test_products_and_sums(check, vectors, width, count):
    rows, index = torch.randint(256, (23, width), dtype=torch.uint8), torch.randint(23, (count,))
    weights = torch.randn(vectors, width)
    check(row_products, rows, index, weights, atol=5e-3)
    check(row_products, rows, index, weights * (weights > 1), atol=5e-3)
    check(row_sums, rows, index, torch.randn(vectors, count), atol=1e-4)
