# The rows of `dcpseg compare --table NAME`: the tables of the DCP paper and of BCP's supplement.
# Each row is compared with the first, which is the full method.
# `supervised+plain-init+labeled=null` is the plain network with every label.
dcp-1: [dcp, supervised+plain-init+labeled=null, ua-mt, dtc, ss-net, cc-net, mc-net-plus, bcp, caml, generic-ssl] # LA
dcp-2: [dcp, supervised+plain-init+labeled=null, ua-mt, dtc, urpc, mc-net-plus, bcp, caussl] # Pancreas-CT
dcp-3: [dcp, supervised+plain-init+labeled=null, ua-mt, dtc, urpc, bcp, cc-net, ac-mt] # BraTS
dcp-4: [dcp, bcp, dcp+single-a, dcp+single-b, dcp+concurrent, dcp+separate, dcp+unmasked]
dcp-5: [dcp, dcp+loose, dcp+strict, dcp+ccm]
dcp-6: [dcp+sse_threshold=0.01, dcp+sse_threshold=0.005, dcp+sse_threshold=0.02] # LA and BraTS
dcp-6-pancreas: [dcp+sse_threshold=0.001, dcp+sse_threshold=0.0005, dcp+sse_threshold=0.002]
dcp-7: [dcp, dcp+no-paste, dcp+first-paste, dcp+second-paste]
dcp-8: [dcp, dcp+forced-switching]
bcp-1: [bcp, bcp+box_ratio=1/3, bcp+box_ratio=1/2, bcp+box_ratio=5/6]
bcp-2: [bcp, bcp+random-init, bcp+plain-init]
bcp-3: [bcp, bcp+random-mask, bcp+contact-mask]
bcp-4: [bcp, bcp+mixup, bcp+fg-cutmix]
