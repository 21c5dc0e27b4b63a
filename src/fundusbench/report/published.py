"""The figures printed in Dong et al., ISBI 2025. They are never mixed with measured ones."""

COLUMNS = ("ssim", "psnr", "auc", "pr", "f1", "sp")
TABLE1: dict[str, tuple[str, ...]] = {
    "cofenet": ("0.9408", "24.907", "0.9188", "0.7698", "0.6890", "0.9801"),
    "context_ot": ("0.8497", "21.088", "0.8650", "0.6547", "0.5887", "0.9765"),
    "cyclegan": ("0.9313", "25.076", "0.9015", "0.7277", "0.6462", "0.9801"),
    "otre": ("0.9392", "24.812", "0.9156", "0.7678", "0.6918", "0.9797"),
    "ott": ("0.9275", "24.065", "0.9034", "0.7400", "0.6608", "0.9812"),
    "wgan": ("0.9266", "24.793", "0.9081", "0.7494", "0.6768", "0.9764"),
    "cunsb": ("0.9121", "24.242", "0.9163", "0.7625", "0.6872", "0.9784"),
    "tpot": ("0.9417", "25.196", "0.9191", "0.7748", "0.6926", "0.9816"),
}
TABLE2: dict[tuple[str, float], tuple[str, ...]] = {
    ("lambda_topo", 0.0): ("0.9392", "24.812"),
    ("lambda_topo", 0.1): ("0.9409", "24.963"),
    ("lambda_topo", 1.0): ("0.9417", "25.196"),
    ("lambda_topo", 10.0): ("0.9413", "25.126"),
}
PROTOCOL = (
    "Published figures are from Dong et al., ISBI 2025: one seed, at 256 px, after 200 epochs of 5,000 EyeQ "
    "photographs, on 6,217 others. Its image lists are unpublished, so no run here has the same test set. "
    "Its downstream segmenter and scoring are unpublished too, and here even unenhanced images can "
    "score above its best row. Its row for λ = 0 is OTRE-GAN, while ours branches from TPOT's first "
    "phase. So the values cannot be compared, and the order only after a full run."
)
