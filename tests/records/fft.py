"""Fourier transforms."""

import numpy as np

import unified as un
from records.kinds import COMPLEX, Record

REAL = ("float64", "float32", "int8")
ANY = (*COMPLEX, "float32", "int8")
ALONG_ONE = [{}, {"n": 7, "axis": 0, "norm": "ortho"}, {"n": 2, "norm": "forward"}]
ALONG_SEVERAL = [{}, {"s": (4, 3), "axes": (1, 0), "norm": "ortho"}]
ALONG_TWO = [{"norm": "forward"}]


def record(name, options, dtypes, bad, **traits):
    def every_way(module):
        return lambda x: [getattr(module, name)(x, **each) for each in options]

    calls = [
        (error, lambda given=given: getattr(un.fft, name)(np.ones((2, 3)), **given))
        for error, given in bad
    ]
    return Record(every_way(un.fft), every_way(np.fft), [[(2, 5)]], calls, dtypes, **traits)


def transform(name, options, dtypes):
    bad = [(ValueError, {"norm": "none"})]
    if options is ALONG_ONE:
        bad += [(ValueError, {"n": 0}), (TypeError, {"n": 2.5}), (IndexError, {"axis": 2})]
    else:
        bad += [(ValueError, {"s": (2,), "axes": (0, 1)}), (IndexError, {"axes": (0, 2)})]
    return record(name, options, dtypes, bad, exact=False)


def shift(name):
    return record(name, [{}, {"axes": -1}], REAL, [(IndexError, {"axes": 2})])


def frequencies(name):
    ours, numpys = getattr(un.fft, name), getattr(np.fft, name)
    return Record(
        lambda d: [ours(n, d=d) for n in (1, 4, 5)],
        lambda d: [numpys(n, d=d) for n in (1, 4, 5)],
        [[()]],
        [
            (ValueError, lambda: ours(0)),
            (TypeError, lambda: ours(4, dtype=un.int64)),
            (ValueError, lambda: ours(4, device="moon")),
        ],
        dtypes=("float64", "float32"),
        domain=(1, 3),
    )


RECORDS = {
    "Fft": transform("fft", ALONG_ONE, ANY),
    "Rfft": transform("rfft", ALONG_ONE, REAL),
    "Irfft": transform("irfft", ALONG_ONE, ANY),
    "fft.ifft": transform("ifft", ALONG_ONE, ANY),
    "fft.hfft": transform("hfft", ALONG_ONE, ANY),
    "fft.ihfft": transform("ihfft", ALONG_ONE, REAL),
    **{f"fft.{name}": transform(name, ALONG_SEVERAL, ANY) for name in ("fftn", "ifftn", "irfftn")},
    **{f"fft.{name}": transform(name, ALONG_TWO, ANY) for name in ("fft2", "ifft2", "irfft2")},
    "fft.rfftn": transform("rfftn", ALONG_SEVERAL, REAL),
    "fft.rfft2": transform("rfft2", ALONG_TWO, REAL),
    **{f"fft.{name}": shift(name) for name in ("fftshift", "ifftshift")},
    **{f"fft.{name}": frequencies(name) for name in ("fftfreq", "rfftfreq")},
}
