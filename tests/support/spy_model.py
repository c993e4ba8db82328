"""A model that records its calls, by the frame numbers of `synthetic_clips.make_index_clip`."""

from vs_vfi_models.model import Model


class SpyModel(Model):
    name = "spy"
    curves_paths = True

    def __init__(self):
        self.prepared, self.analyzed, self.rendered, self.formats = [], [], [], []

    def prepare(self, picture):
        self.formats.append(picture.format)
        self.prepared.append(number := int(picture.planes[0][0, 0]))
        return number

    def analyse(self, first, second):
        self.analyzed.append((first, second))
        return first, second

    def render(self, span, t, out):
        self.rendered.append(
            (span.pair, t, *(neighbor and (neighbor.pair, neighbor.duration) for neighbor in (span.before, span.after)))
        )
        for plane in out.planes:
            plane[:] = span.first + t * (span.second - span.first)
