"""The D3 paper's pseudocode, line by line in NumPy. It shares nothing with `core`."""

import numpy as np


def algorithm_1(dictionaries, patch):
    rebuilt, residual = np.zeros_like(patch), patch.copy()
    for atoms in dictionaries:
        products = atoms @ residual
        best = np.argmax(np.abs(products))
        rebuilt += products[best] * atoms[best]
        residual -= products[best] * atoms[best]
    return rebuilt


def algorithm_2_level(earlier, patches, size, diversity, dtype=np.float64):
    """One dictionary, testing the candidates one at a time."""
    atoms, count = None, 0
    for patch in patches:
        patch = patch.astype(dtype)
        if atoms is None:
            atoms = np.zeros((size, len(patch)), dtype)
        residual = patch - algorithm_1(earlier, patch)
        norm = np.linalg.norm(residual)
        if norm <= 1e-3:
            continue
        fit = algorithm_1([atoms[:count]] if count else [], residual)
        if np.linalg.norm(residual - fit) / norm > diversity:
            atoms[count] = residual / norm
            count += 1
            if count == size:
                break
    return atoms[:count]


def d3(dictionaries, image, patch, stride, mean, std):
    normalised = (image - mean) / std
    total, count = np.zeros_like(image), np.zeros_like(image)
    tops, lefts = (
        sorted({*range(0, side - patch + 1, stride), side - patch}) for side in image.shape[1:]
    )
    for top in tops:
        for left in lefts:
            window = np.s_[:, top : top + patch, left : left + patch]
            total[window] += algorithm_1(dictionaries, normalised[window].ravel()).reshape(
                -1, patch, patch
            )
            count[window] += 1
    return np.clip(total / count * std + mean, 0, 1)
