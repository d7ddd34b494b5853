"""The U-Net in PyTorch. `needlepoint.nuclei.segmentation_network` runs the same layers in NumPy."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

LEVEL_CHANNELS = (24, 48, 80, 112, 160)
INPUT_CHANNELS = 13  # 2 x 2 pixels of three colours, plus the click mask.
OUTPUT_CHANNELS = 4  # Nucleus logit, (y, x) step towards its centre, and clicked-nucleus logit.


class ConvBatchNorm(nn.Sequential):
    """A convolution followed by batch normalisation, which are fused on export."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False),
            nn.BatchNorm2d(out_channels),
        )

    def fuse_batch_norm(self) -> tuple[Tensor, Tensor]:
        """Return `(kernel, bias)` of the single convolution that is equivalent to this layer in evaluation mode."""
        return nn.utils.fuse_conv_bn_weights(
            self[0].weight, None, self[1].running_mean, self[1].running_var, self[1].eps, self[1].weight, self[1].bias
        )


class UNet(nn.Module):
    """A five-level U-Net with residual blocks and additive skip connections.

    Its output has half the input resolution.
    """

    def __init__(self) -> None:
        super().__init__()
        layers = {
            "stem": ConvBatchNorm(INPUT_CHANNELS, LEVEL_CHANNELS[0]),
            "first0": ConvBatchNorm(LEVEL_CHANNELS[0], LEVEL_CHANNELS[0]),
        }
        for level in range(1, len(LEVEL_CHANNELS)):
            previous_channels = LEVEL_CHANNELS[level - 1]
            channels = LEVEL_CHANNELS[level]
            layers[f"down{level}"] = ConvBatchNorm(previous_channels, channels, stride=2)
            layers[f"first{level}"] = ConvBatchNorm(channels, channels)
            layers[f"second{level}"] = ConvBatchNorm(channels, channels)
            layers[f"up{level}"] = ConvBatchNorm(channels, previous_channels, kernel_size=1)
            layers[f"join{level - 1}"] = ConvBatchNorm(previous_channels, previous_channels)
        self.layers = nn.ModuleDict(layers)
        self.head = nn.Conv2d(LEVEL_CHANNELS[0], OUTPUT_CHANNELS, 3, padding=1)

    def forward(self, images: Tensor, clicks: Tensor) -> Tensor:
        """Return the output maps, with shape (batch_size, OUTPUT_CHANNELS, height / 2, width / 2).

        `images` has shape (batch_size, 3, height, width) and values from 0 to 1. `clicks` has shape (batch_size, 1,
        height / 2, width / 2).
        """
        layers = self.layers
        x = torch.cat([functional.pixel_unshuffle(2 - 4 * images, 2), 4 * clicks], 1)
        x = layers["stem"](x.contiguous(memory_format=torch.channels_last)).relu()
        skips = [layers["first0"](x).relu()]
        for level in range(1, len(LEVEL_CHANNELS)):
            x = layers[f"down{level}"](skips[-1]).relu()
            skips.append((x + layers[f"second{level}"](layers[f"first{level}"](x).relu())).relu())
        x = skips.pop()
        for level in range(len(LEVEL_CHANNELS) - 1, 0, -1):
            projected = layers[f"up{level}"](x)
            with torch.autocast(x.device.type, enabled=False):
                x = (skips.pop() + functional.interpolate(projected, scale_factor=2)).relu()
            x = (x + layers[f"join{level - 1}"](x)).relu()
        return self.head(x).float()

    def export_weights(self) -> dict[str, np.ndarray]:
        """Return each layer's float16 kernel (height, width, in_channels, out_channels) and bias (out_channels,)."""
        fused_parameters = {name: layer.fuse_batch_norm() for name, layer in self.layers.items()}
        arrays = {}
        for name, (kernel, bias) in (fused_parameters | {"head": (self.head.weight, self.head.bias)}).items():
            arrays[f"{name}.kernel"] = kernel.detach().permute(2, 3, 1, 0).half().cpu().contiguous().numpy()
            arrays[f"{name}.bias"] = bias.detach().half().cpu().numpy()
        return arrays

    @classmethod
    def from_weights(cls, arrays: dict[str, np.ndarray]) -> "UNet":
        """Build a network from the output of `export_weights`. Its batch normalisation layers only add the biases."""
        network = cls().eval().requires_grad_(False)
        parameters = {name: (layer[0].weight, layer[1].bias) for name, layer in network.layers.items()}
        for name, (kernel, bias) in (parameters | {"head": (network.head.weight, network.head.bias)}).items():
            kernel.copy_(torch.from_numpy(arrays[f"{name}.kernel"]).permute(3, 2, 0, 1))
            bias.copy_(torch.from_numpy(arrays[f"{name}.bias"]))
        for layer in network.layers.values():
            layer[1].running_var -= layer[1].eps
        return network
