"""Render sample.mp4 from noise and polygons: two scenes of layers that translate, rotate and occlude each other.

Usage: python examples/make_sample.py [OUTPUT]
"""

import sys
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, FPS = 640, 360, 24
CUT_FRAME, FRAME_COUNT = 48, 72
SAMPLE_RATE = 48_000
SUPERSAMPLING = 2  # layers are rendered at twice the size, then downsampled

type Color = tuple[int, int, int]
type SceneRenderer = Callable[[float], Image.Image]

rng = np.random.default_rng(7)


def generate_noise(width: int, height: int, scale: float, roughness: float = 0.6) -> np.ndarray:
    """Return fractal noise of unit standard deviation, with features of `scale` pixels and smaller."""
    total, weight = np.zeros((height * SUPERSAMPLING, width * SUPERSAMPLING), np.float32), 1.0
    while scale >= 2:
        grid = rng.standard_normal((int(height / scale) + 2, int(width / scale) + 2), np.float32)
        total += weight * np.asarray(Image.fromarray(grid).resize(total.shape[::-1], Image.Resampling.BICUBIC))
        scale, weight = scale / 2, weight * roughness
    return (total - total.mean()) / total.std()


def to_rgba_image(color: np.ndarray, opacity: np.ndarray | float = 1.0) -> Image.Image:
    alpha = np.broadcast_to(255 * np.clip(opacity, 0, 1), color.shape[:2])
    return Image.fromarray(np.dstack((np.clip(color, 0, 255), alpha)).astype(np.uint8))


def blend_colors(first: Color | np.ndarray, second: Color, weight: np.ndarray) -> np.ndarray:
    return first + (np.array(second) - first) * np.clip(weight, 0, 1)[..., None]


def get_y_coordinates(width: int) -> np.ndarray:
    return np.broadcast_to(
        np.arange(HEIGHT * SUPERSAMPLING)[:, None] / SUPERSAMPLING, (HEIGHT * SUPERSAMPLING, width * SUPERSAMPLING)
    )


def create_terrain(width: int, offset: float, amplitude: float, scale: float, dark: Color, light: Color) -> Image.Image:
    """Return ground below y = `offset` + `amplitude` * noise, shaded as if lit from the left."""
    line = offset + amplitude * generate_noise(width, 1, scale, 0.5)[0]
    slope = np.gradient(generate_noise(width, HEIGHT, scale / 4, 0.62), axis=1)
    shade = 0.5 + 0.2 * slope / slope.std() + 0.14 * generate_noise(width, HEIGHT, 60)
    return to_rgba_image(blend_colors(dark, light, shade), get_y_coordinates(width) - line)


def create_sprite(
    width: int, height: int, draw_shapes: Callable[[ImageDraw.ImageDraw], None], noise_strength: float = 0.07
) -> Image.Image:
    """Return the shapes that `draw_shapes` draws, in supersampled pixels, modulated by noise."""
    flat = Image.new("RGBA", (width * SUPERSAMPLING, height * SUPERSAMPLING))
    draw_shapes(ImageDraw.Draw(flat))
    pixels = np.asarray(flat, np.float32)
    return to_rgba_image(
        pixels[..., :3] * (1 + noise_strength * generate_noise(width, height, 12, 0.8))[..., None], pixels[..., 3] / 255
    )


def composite_layer(
    canvas: Image.Image, layer: Image.Image, x: float, y: float, angle: float = 0, zoom: float = 1
) -> None:
    """Composite `layer` over `canvas`, centered at the subpixel position (x, y). `angle` is in radians."""
    cos, sin = np.cos(angle) / zoom, np.sin(angle) / zoom
    x, y = x * SUPERSAMPLING, y * SUPERSAMPLING
    inverse_affine = (cos, sin, layer.width / 2 - cos * x - sin * y, -sin, cos, layer.height / 2 + sin * x - cos * y)
    canvas.alpha_composite(
        layer.transform(canvas.size, Image.Transform.AFFINE, inverse_affine, Image.Resampling.BILINEAR)
    )


def draw_balloon(draw: ImageDraw.ImageDraw) -> None:
    for x in (40, 75, 105, 140):
        draw.line((x, 160, 78 + x / 7.5, 236), fill=(60, 45, 35), width=2)
    for stripe, half_size in enumerate((88, 76, 56, 32, 10)):
        draw.ellipse(
            (90 - half_size, 2, 90 + half_size, 192 + 4 * stripe), fill=((214, 56, 44), (250, 212, 96))[stripe % 2]
        )
    draw.rounded_rectangle((74, 232, 106, 258), 5, fill=(120, 80, 44))


def draw_tower(draw: ImageDraw.ImageDraw) -> None:
    draw.polygon((10, 260, 32, 50, 88, 50, 110, 260), fill=(226, 216, 196))
    draw.polygon((78, 260, 72, 50, 88, 50, 110, 260), fill=(176, 166, 152))
    draw.polygon((22, 54, 60, 0, 98, 54), fill=(128, 58, 44))
    for y in (100, 160, 216):
        draw.rounded_rectangle((48, y, 66, y + 28), 7, fill=(56, 48, 48))


def draw_sails(draw: ImageDraw.ImageDraw) -> None:
    for rotation in (1, 1j, -1, -1j):
        cloth, spar = (
            [(150 + (point * rotation).real, 150 + (point * rotation).imag) for point in points]
            for points in ((34, 146, 146 + 34j, 34 + 24j), (0, 148))
        )
        draw.polygon(cloth, fill=(246, 238, 220), outline=(96, 68, 48), width=2)
        draw.line(spar, fill=(84, 56, 38), width=6)


def draw_tree(draw: ImageDraw.ImageDraw) -> None:
    draw.polygon((132, 560, 142, 180, 158, 180, 172, 560), fill=(78, 56, 40))
    for depth in np.linspace(0, 1, 900):
        angle = rng.uniform(0, 2 * np.pi)
        spread = np.sqrt(rng.uniform()) * (1 + 0.12 * np.sin(5 * angle))
        x, y = 150 + 116 * spread * np.cos(angle), 170 + 138 * spread * np.sin(angle)
        light = 0.45 + 0.55 * depth + (300 - x - y) / 700 + rng.normal(0, 0.09)
        draw.circle((x, y), rng.uniform(5, 12), fill=tuple(int(light * channel) for channel in (84, 132, 52)))


def draw_fish(draw: ImageDraw.ImageDraw) -> None:
    draw.polygon((0, 20, 60, 60, 0, 100, 14, 60), fill=(240, 190, 60))
    draw.polygon((80, 30, 100, 0, 150, 26, 130, 96, 96, 118), fill=(220, 110, 36))
    draw.ellipse((40, 18, 200, 102), fill=(248, 136, 40))
    for x, half_size in ((76, 31), (118, 41), (152, 36)):
        draw.ellipse(
            (x - 8, 60 - half_size, x + 8, 60 + half_size), fill=(250, 246, 236), outline=(40, 30, 30), width=2
        )
    draw.circle((178, 52), 6, fill=(20, 20, 24))


def draw_weed(draw: ImageDraw.ImageDraw) -> None:
    for _ in range(9):
        slant, phase, top, green = rng.uniform((-45, 0, 0, 80), (45, 6, 200, 150))
        stem = [(80 + slant * (1 - y / 480) + 12 * np.sin(y / 34 + phase), y) for y in range(int(top), 480, 6)]
        draw.line(stem, fill=(28, int(green), 74), width=9, joint="curve")


def create_valley_scene() -> SceneRenderer:
    """A tracking shot with parallax: nearer layers move faster."""
    sky = blend_colors((74, 132, 208), (226, 226, 220), get_y_coordinates(720) / 230)
    layers = [
        (to_rgba_image(blend_colors(sky, (255, 253, 248), 0.55 * generate_noise(720, HEIGHT, 110, 0.55))), 0.4),
        (create_terrain(760, 165, 20, 150, (104, 120, 156), (186, 196, 214)), 1.2),
        (create_terrain(840, 222, 11, 190, (58, 96, 84), (122, 154, 112)), 3),
        (create_terrain(960, 272, 5, 260, (86, 122, 48), (176, 186, 88)), 6),
        (create_terrain(1320, 326, 4, 90, (52, 84, 30), (132, 156, 58)), 13),
    ]
    balloon, tower, sails = (
        create_sprite(90, 130, draw_balloon),
        create_sprite(60, 130, draw_tower),
        create_sprite(150, 150, draw_sails),
    )
    trees = [(x, create_sprite(150, 280, draw_tree)) for x in (130, 640, 1060)]

    def render_frame(t: float) -> Image.Image:
        canvas = Image.new("RGBA", (WIDTH * SUPERSAMPLING, HEIGHT * SUPERSAMPLING))
        for layer, speed in layers:
            composite_layer(canvas, layer, layer.width / SUPERSAMPLING / 2 - 2 - speed * t, HEIGHT / 2)
            if speed == 3:
                composite_layer(canvas, balloon, 170 + 5 * t, 135 - 1.1 * t, 0.06 * np.sin(t / 7))
            if speed == 6:
                composite_layer(canvas, tower, 500 - speed * t, 232)
                composite_layer(canvas, sails, 500 - speed * t, 192, t / 16)
        for x, tree in trees:
            composite_layer(canvas, tree, x - 16 * t, 240)
        return canvas

    return render_frame


def create_reef_scene() -> SceneRenderer:
    """The camera descends and zooms in, while fish cross on curved trajectories."""
    water = to_rgba_image(
        blend_colors(
            (40, 150, 186), (4, 40, 84), get_y_coordinates(WIDTH) / 300 + 0.08 * generate_noise(WIDTH, HEIGHT, 90)
        )
    )
    rocks = create_terrain(WIDTH, 215, 26, 130, (8, 46, 72), (46, 110, 126))
    sand = create_terrain(WIDTH, 300, 7, 200, (96, 110, 100), (196, 194, 156))
    fish, weeds = create_sprite(100, 60, draw_fish), [(x, create_sprite(80, 240, draw_weed)) for x in (70, 300, 560)]
    shoal = rng.uniform((-40, 50, 0), (420, 230, 6), (7, 3))

    def render_frame(t: float) -> Image.Image:
        canvas = water.copy()
        for layer, zoom_rate in ((rocks, 0.003), (sand, 0.007)):
            composite_layer(canvas, layer, WIDTH / 2, HEIGHT / 2 - 0.3 * t, zoom=1.03 + zoom_rate * t)
        for size, (x, y, phase) in zip(np.linspace(0.4, 1.3, len(shoal)), shoal, strict=True):
            angle = t / 5 + phase
            composite_layer(canvas, fish, x + 11 * size * t, y + 14 * size * np.sin(angle), 0.22 * np.cos(angle), size)
        for x, weed in weeds:
            composite_layer(canvas, weed, x + (x - WIDTH / 2) * 0.012 * t, 265, 0.07 * np.sin(t / 6 + x))
        return canvas

    return render_frame


def synthesize_audio() -> av.AudioFrame:
    """Return a tone every half second, which makes a loss of synchronization audible."""
    beat, elapsed = np.divmod(np.arange(SAMPLE_RATE * FRAME_COUNT // FPS) / SAMPLE_RATE, 0.5)
    pitch = np.array((392, 494, 587, 494, 330, 392))[beat.astype(int)]
    wave = 0.25 * np.sin(2 * np.pi * pitch * elapsed) * np.exp(-9 * elapsed)
    frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "fltp", "mono")
    frame.sample_rate, frame.time_base, frame.pts = SAMPLE_RATE, Fraction(1, SAMPLE_RATE), 0
    return frame


def write_sample(path: Path) -> None:
    first, second = create_valley_scene(), create_reef_scene()
    with av.open(path, "w", container_options={"movflags": "+faststart"}) as output:
        video = output.add_stream("libx264", FPS, {"crf": "22.5", "preset": "slow"}, width=WIDTH, height=HEIGHT)
        video.cctx.colorspace = video.cctx.color_primaries = video.cctx.color_trc = 1  # BT.709
        video.cctx.color_range = 1  # limited
        audio = output.add_stream("aac", SAMPLE_RATE, bit_rate=40_000)
        audio.cctx.layout = "mono"
        for n in range(FRAME_COUNT):
            image = (first(n) if n < CUT_FRAME else second(n - CUT_FRAME)).convert("RGB").reduce(SUPERSAMPLING)
            frame = av.VideoFrame.from_image(image)
            output.mux(video.encode(frame.reformat(format="yuv420p", dst_colorspace="ITU709", dst_color_range="MPEG")))
        output.mux([*video.drain(), *audio.encode(synthesize_audio()), *audio.drain()])


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("sample.mp4"))
