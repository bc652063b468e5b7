"""MediaPipe's pretrained networks, which find faces, facial landmarks and eyelids in images.

An image is RGB from 0 to 1, of shape (row, column, 3), with row 0 at the top. A point (x, y) is a
column and a row, and pixel centers have integer coordinates. The renders of `geometry` have row 0
at the bottom, so they must be flipped.
"""
