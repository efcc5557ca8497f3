# The rows of `dcpseg compare --table NAME`: the ablations of the DCP paper and of BCP's supplement.
# Each row is compared with the first, which is the full method.
dcp-4: [dcp, dcp+single-a, dcp+single-b, dcp+concurrent, dcp+separate, dcp+unmasked]
dcp-5: [dcp, dcp+loose, dcp+strict, dcp+ccm]
dcp-6: [dcp+sse_threshold=0.01, dcp+sse_threshold=0.005, dcp+sse_threshold=0.02] # LA and BraTS
dcp-6-pancreas: [dcp+sse_threshold=0.001, dcp+sse_threshold=0.0005, dcp+sse_threshold=0.002]
dcp-7: [dcp, dcp+no-paste, dcp+first-paste, dcp+second-paste]
dcp-8: [dcp, dcp+forced-switching]
bcp-1: [bcp, bcp+box_ratio=1/3, bcp+box_ratio=1/2, bcp+box_ratio=5/6]
bcp-2: [bcp, bcp+random-init, bcp+plain-init]
bcp-3: [bcp, bcp+random-mask, bcp+contact-mask]
bcp-4: [bcp, bcp+mixup, bcp+fg-cutmix]
