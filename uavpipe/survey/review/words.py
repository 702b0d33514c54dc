"""What is said of a flight, in English and in Chinese."""

# ruff: noqa: RUF001 - Chinese has its own punctuation

from collections.abc import Sequence

from uavpipe import wording
from uavpipe.survey.flaws import Flaw, Verdict, Words
from uavpipe.survey.review.evidence import Way

LISTED = 4
# In English, `{trees}` is a number and `{trees:tree}` is "1 tree" or "2 trees". `photos` is the number of photos.
# Each kind has what is wrong and the remedy in English, then both in Chinese.
FLAWS = {
    "damaged": (
        "Cut off or damaged: {photos:photo}.",
        "Copy the card again. If the files are damaged there too, take those photos again on another card.",
        "{photos} 张照片不完整或已损坏。",
        "请从存储卡重新复制；若卡上的文件也已损坏，请换卡补拍。",
    ),
    "raw": (
        "Only in a raw or HEIF format, which is not read: {photos:photo}.",
        "Export them as JPEG with their tags, and set the camera to JPEG.",
        "{photos} 张照片只有 RAW 或 HEIF 格式，无法读取。",
        "请导出为 JPEG 并保留元数据，并把相机设为 JPEG 格式。",
    ),
    "not_colour": (
        "Thermal or single-band, with no colour twin: {photos:photo}.",
        "Have the RGB camera save every shot.",
        "{photos} 张照片是热红外或单波段影像，没有对应的彩色照片。",
        "请让可见光相机保存每一张照片。",
    ),
    "skipped": (
        "Skipped: {photos:photo}.",
        "{first}: {reason}.",
        "跳过了 {photos} 张照片。",
        "请按提示处理后重新运行。{first}：{reason}",
    ),
    "no_gps": (
        "No GPS position in {photos:photo}, and fruit that is not on the map belongs to no tree.",
        "Use the camera's original files, and wait for a GPS fix before take-off. Close-ups need none in one folder "
        "for each tree, named by its id.",
        "{photos} 张照片没有 GPS 位置，无法定位的果实不能归到具体的树。",
        "请使用相机原始文件，并等 GPS 定位成功后再起飞。近景照片按树号分文件夹存放则无需 GPS。",
    ),
    "no_telemetry": (
        "The video has no positions, so there is no map of it: its fruit is counted once, but for no tree.",
        "Turn on video captions (subtitles) in the drone's app, and keep the .SRT file beside the video.",
        "视频没有位置信息，因此无法成图：每个果只计一次，但不能归到具体的树。",
        "请在无人机应用中打开“视频字幕”，并把 .SRT 文件与视频放在一起。",
    ),
    "frames_unplaced": (
        "No place on the map for {photos:keyframe}.",
        "Film 30 m or more in one go, at a steady speed, and turn slowly.",
        "{photos} 个关键帧无法定位。",
        "请一次连续拍摄 30 米以上，保持匀速，缓慢转向。",
    ),
    "far_off": (
        "The GPS position of {photos:photo} is far from all the others.",
        "Keep each site in a folder of its own.",
        "{photos} 张照片的 GPS 位置远离其他照片。",
        "请把不同果园的照片分别放在各自的文件夹中。",
    ),
    "no_attitude": (
        "No gimbal angles or no focal length in {photos:photo}, and too little overlap to work them out.",
        "Use the camera's original files. If it records no angles, overlap the photos by 70%.",
        "{photos} 张照片缺少云台角度或焦距，重叠又太少，无法推算。",
        "请使用相机原始文件；若相机不记录角度，请把重叠率提高到 70%。",
    ),
    "too_high": (
        "Too high to show fruit: {photos:photo}. At {height:.0f} m a fruit of {mm:.0f} mm is {px:.1f} px wide, and "
        "under {least:g} px none can be seen.",
        "To count fruit, fly {range:g} m above the crowns or lower, or use a longer lens.",
        "{photos} 张照片飞得太高，看不到果实：在 {height:.0f} 米高度，{mm:.0f} 毫米的果实只有 {px:.1f} 像素，"
        "至少需要 {least:g} 像素。",
        "如需数果，请在树冠上方 {range:g} 米以内飞行，或换用长焦镜头。",
    ),
    "fruit_small": (
        "The fruit is only {px:.0f} px wide, so some of it is missed. It should be {wanted:.0f} px.",
        "Fly {range:g} m from the crowns or closer, or use a longer lens.",
        "果实只有 {px:.0f} 像素宽，漏检会较多，应达到 {wanted:.0f} 像素。",
        "请在距树冠 {range:g} 米以内飞行，或换用长焦镜头。",
    ),
    "fruit_unseen": (
        "No fruit can be made out. From {now:.1f} m one of {mm:.0f} mm is {px:.0f} px wide, and it should be "
        "{wanted:.0f} px.",
        "Fly {range:g} m from the crowns or closer, or use a longer lens.",
        "看不清果实：相距 {now:.1f} 米时，{mm:.0f} 毫米的果实只有 {px:.0f} 像素，应达到 {wanted:.0f} 像素。",
        "请在距树冠 {range:g} 米以内飞行，或换用长焦镜头。",
    ),
    "no_fruit": (
        "No photo that was searched plainly shows fruit, so what is counted may be leaves or stones.",
        "Zoom in on one. Fruit should be 24 px wide; if it is, teach the model this crop with `uavpipe train`.",
        "检查过的照片中都没有明显的果实，计入的可能是叶片或石块。",
        "请放大照片查看，果实应有 24 像素宽；若已达到，请用 uavpipe train 针对该作物训练模型。",
    ),
    "blur": (
        "Blurred: {photos} of the {of:photo} examined. Fruit is missed in such photos.",
        "Focus on the crowns, wipe the lens, and set the shutter to 1/1000 s or faster.",
        "抽查的 {of} 张照片中有 {photos} 张模糊，会造成漏检。",
        "请对焦到树冠，擦净镜头，并把快门设为 1/1000 秒或更快。",
    ),
    "dark": (
        "Too dark: {photos} of the {of:photo} examined. Fruit is missed in such photos.",
        "Raise the ISO by two stops or more, or fly in better light.",
        "抽查的 {of} 张照片中有 {photos} 张过暗，会造成漏检。",
        "请把 ISO 提高两挡以上，或在光线更好时飞行。",
    ),
    "bright": (
        "Overexposed: {photos} of the {of:photo} examined. Fruit is missed in such photos.",
        "Lower the exposure by one or two stops, and keep the sun behind the camera.",
        "抽查的 {of} 张照片中有 {photos} 张过曝，会造成漏检。",
        "请把曝光降低一到两挡，并尽量顺光拍摄。",
    ),
    "motion": (
        "Motion blur in {photos:photo}: at {speed:.1f} m/s and 1/{shutter:.0f} s, a fruit of {mm:.0f} mm is smeared "
        "by {smear:.0f} mm.",
        "Set the shutter to 1/{faster:.0f} s or faster, or fly at {slower:g} m/s or less.",
        "{photos} 张照片有运动模糊：速度 {speed:.1f} 米/秒、快门 1/{shutter:.0f} 秒时，{mm:.0f} 毫米的果实"
        "拖影达 {smear:.0f} 毫米。",
        "请把快门设为 1/{faster:.0f} 秒或更快，或把速度降到 {slower:g} 米/秒以下。",
    ),
    "mixed": (
        "The camera or its zoom differs in {photos:photo} (focal lengths: {cameras}), so counts may not compare.",
        "Fly a plot with one camera and a fixed zoom, or put each camera's photos in a folder of their own.",
        "{photos} 张照片的相机或变焦倍数与其余不同（焦距：{cameras}），各树的计数可能不可比。",
        "同一地块请使用同一台相机并固定变焦，或把不同相机的照片分文件夹处理。",
    ),
    "turns": (
        "The view turns by {turn:.0f} degrees between close-ups, too far to match fruit, so counts will be low.",
        "Move round the tree by about 20 degrees between photos: 16 to 18 for a lap. Or put each tree's photos in a "
        "folder named by its id, where four will do.",
        "相邻近景照片的视角相差 {turn:.0f} 度，果实难以匹配，计数会偏低。",
        "绕树拍摄时请每隔约 20 度拍一张，每圈 16 至 18 张；或按树号分文件夹存放，每棵树四张即可。",
    ),
    "overlap_along": (
        "Along a pass, photos are {now:.1f} m apart and overlap by only {overlap:.0%} at the fruit, so "
        "counts will be low.",
        "Take a photo every {step:.1f} m or less.",
        "照片间距 {now:.1f} 米，果实高度处的航向重叠率只有 {overlap:.0%}，计数会偏低。",
        "请把拍照间距缩小到 {step:.1f} 米以内。",
    ),
    "overlap_aside": (
        "Passes are {now:.1f} m apart and overlap by only {overlap:.0%} at the fruit, so trees between them are seen "
        "in part.",
        "Unless each pass is straight above a row, fly them {step:.1f} m apart or less.",
        "航线间距 {now:.1f} 米，果实高度处的旁向重叠率只有 {overlap:.0%}，航线之间的树拍不全。",
        "除非每条航线都在树行正上方，否则请把航线间距缩小到 {step:.1f} 米以内。",
    ),
    "unmatched": (
        "The photos overlap but cannot be matched, so counts may be up to a third too low.",
        "Fly in calm air, with 70% of overlap at the fruit and the gimbal held still.",
        "照片有重叠但无法匹配，计数最多可能偏低三分之一。",
        "请在无风时飞行，保持云台角度不变，并使果实高度处的重叠率达到 70%。",
    ),
    "gap": (
        "Photos are missing along the route: {gaps:gap}, of up to {metres:.1f} m.",
        "If trees stand there, fly again {between}.",
        "航线上有 {gaps} 处缺少照片，最长 {metres:.1f} 米。",
        "若该处有树，请在 {between}补飞。",
    ),
    "missing_pass": (
        "Passes are missing: {gaps:strip}, up to {metres:.1f} m wide.",
        "If trees stand there, add passes {between}.",
        "有 {gaps} 处漏飞航线，最宽 {metres:.1f} 米。",
        "若该处有树，请在 {between}补飞航线。",
    ),
    "holes": (
        "No photo shows {area:,.0f} m² inside the flown area, in {holes:place}.",
        "If trees stand there, fly again near {near}.",
        "飞行范围内有 {holes} 处、共 {area:,.0f} 平方米没有拍到。",
        "若该处有树，请在 {near} 附近补飞。",
    ),
    "trees_unseen": (
        "In no photo: {trees} of {of:tree} ({ids}).",
        "Fly over them, and go past the outer trees by half a picture.",
        "{of} 棵树中有 {trees} 棵没有拍到（{ids}）。",
        "请补飞这些树，航线应超出最外侧的树半个画幅。",
    ),
    "trees_partial": (
        "The photos show only a part of {trees:tree} ({ids}), so counts there are low or missing.",
        "Go past the outer trees by half a picture, and keep each crown whole in some photo.",
        "{trees} 棵树只拍到一部分（{ids}），计数偏低或缺失。",
        "航线应超出最外侧的树半个画幅，并保证每个树冠都被完整拍到。",
    ),
    "trees_unmatched": (
        "On {trees:tree} ({ids}) fruit could not be matched between photos, so the count is lower than on the others.",
        "Fly over them again, with 70% of overlap along a pass and 60% between passes.",
        "{trees} 棵树（{ids}）的果实无法在照片之间匹配，计数低于其他树。",
        "请补飞这些树，航向重叠率 70%，旁向重叠率 60%。",
    ),
    "loose": (
        "Placed by the tags alone, with too little in common with the others: {photos:photo}.",
        "Overlap by 70% there too, and turn by 20 degrees at most between photos.",
        "{photos} 张照片与其他照片的共同内容太少，只能按元数据定位。",
        "这些位置也应保持 70% 的重叠率，相邻照片的转角不超过 20 度。",
    ),
    "no_trees": (
        "No crowns were found in the photos.",
        "Show each crown whole, with some ground beside it, or give a tree map with --trees.",
        "照片中没有找到树冠。",
        "请拍到完整的树冠及周围的地面，或用 --trees 提供树木分布图。",
    ),
    "mosaic_no_trees": (
        "No crowns were found in the mosaic.",
        "Give its surface model with --heights, or a tree map with --trees.",
        "正射影像中没有找到树冠。",
        "请用 --heights 提供数字表面模型，或用 --trees 提供树木分布图。",
    ),
    "mosaic_coarse": (
        "The mosaic is too coarse to show fruit, so counts are left empty, not 0: in pixels of {pixel:.1f} mm a fruit "
        "of {mm:g} mm is {px:.1f} px wide, and under {least:g} px none can be seen.",
        "To count fruit, use pixels of about {wanted:.1f} mm, or the photos; if the fruit is larger, give --fruit-mm.",
        "正射影像分辨率太低，看不到果实，计数留空而不记为 0：像元为 {pixel:.1f} 毫米时，{mm:g} 毫米的果实只有 "
        "{px:.1f} 像素，至少需要 {least:g} 像素。",
        "如需数果，请使用像元约 {wanted:.1f} 毫米的影像或原始照片；若果实更大，请用 --fruit-mm 指定。",
    ),
    "mosaic_fruit_small": (
        "In pixels of {pixel:.1f} mm a fruit of {mm:g} mm is only {px:.0f} px wide, so much of it is missed.",
        "Use pixels of about {wanted:.1f} mm, or the photos themselves.",
        "像元为 {pixel:.1f} 毫米时，{mm:g} 毫米的果实只有 {px:.0f} 像素宽，漏检会很多。",
        "请使用像元约 {wanted:.1f} 毫米的影像或原始照片。",
    ),
    "mosaic_damaged": (
        "A part of the mosaic could not be read. It is a gap in the footprint, and lowers the coverage of trees there.",
        "Copy or export the mosaic again.",
        "正射影像有一部分无法读取，该处按空缺处理，相应树木的覆盖率会降低。",
        "请重新复制或导出正射影像。",
    ),
    "mosaic_partial": (
        "The mosaic shows only a part of {trees:tree} ({ids}), so counts there are low or missing.",
        "Let it reach past the outer trees; see the coverage column.",
        "{trees} 棵树只有一部分在正射影像内（{ids}），计数偏低或缺失。",
        "影像范围应超出最外侧的树；详见 coverage 列。",
    ),
}
VERDICTS = {
    Verdict.YES: Words(en="This flight can be counted.", zh="本次飞行可以计数。"),
    Verdict.RESERVATIONS: Words(
        en="This flight can be counted, with reservations.", zh="本次飞行可以计数，但存在问题。"
    ),
    Verdict.NO: Words(en="This flight cannot be counted.", zh="本次飞行无法计数。"),
}
WAYS = {
    Way.PASSES: (
        "{n:photo} in overlapping passes: fruit is matched between them.",
        "{n} 张重叠航线照片，果实将在照片之间匹配。",
    ),
    Way.STATIONS: (
        "{n:photo}, taken as one a tree: each is counted from its best view.",
        "{n} 张照片，按每树一张处理，用最佳视角计数。",
    ),
    Way.CLOSE_UPS: ("{n:photo}, close-ups of chosen trees.", "{n} 张照片，为选定树的近景。"),
    Way.FOLDERS: ("{n:photo}, close-ups in one folder for each tree.", "{n} 张近景照片，每棵树一个文件夹。"),
    Way.CROWNS: ("{n:photo} of a high flight, which gives crowns only.", "{n} 张高空照片，只能得到树冠。"),
    Way.PHOTOS: (
        "{n:photo} that cannot be mapped, which gives counts per photo only.",
        "{n} 张照片无法定位，只能按照片计数。",
    ),
}
KEYFRAMES = (
    "They are keyframes from {judged:.0f} s of the {whole:,.0f} s of video.",
    "这些照片是 {whole:,.0f} 秒视频中 {judged:.0f} 秒的关键帧。",
)
UNUSED = ("Left out {n:video}. To judge the videos, give --videos.", "未使用 {n} 个视频；如需检查视频，请加 --videos。")
REMEDY, PHOTOS = Words(en="Remedy: ", zh="建议："), Words(en="Photos: ", zh="照片：")
FIGURES = (
    (" Fruit is {x:.0f} px wide.", "果实宽 {x:.0f} 像素。"),
    (" Overlap along a pass: {x:.0%}.", "航向重叠率 {x:.0%}。"),
    (" Between passes: {x:.0%}.", "旁向重叠率 {x:.0%}。"),
)


class _Number(int):
    def __format__(self, noun: str) -> str:
        return wording.counted(int(self), noun) if noun else f"{int(self):,}"


def say(english: str, chinese: str, **values: object) -> Words:
    """Values that are Words go in in each language."""

    def fill(template: str, language: str) -> str:
        own = {name: getattr(value, language) if isinstance(value, Words) else value for name, value in values.items()}
        return template.format_map(own | {name: _Number(value) for name, value in own.items() if type(value) is int})

    return Words(en=fill(english, "en"), zh=fill(chinese, "zh"))


def flaw(kind: str, names: Sequence[str] = (), fatal: bool = False, **values: object) -> Flaw:
    what, remedy, what_zh, remedy_zh = FLAWS[kind]
    values["photos"] = len(names)
    return Flaw(
        kind=kind,
        fatal=fatal,
        what=say(what, what_zh, **values),
        remedy=say(remedy, remedy_zh, **values),
        photos=list(names),
    )


def listed(items: Sequence[str]) -> Words:
    return Words(en=wording.listed(items, LISTED), zh="、".join(items[:LISTED]) + " 等" * (len(items) > LISTED))


def spans(ends: Sequence[tuple[str, str]]) -> Words:
    """The places between pairs of photos."""
    english = listed([f"between {first} and {second}" for first, second in ends]).en
    chinese = "、".join(f"{first} 与 {second} 之间" for first, second in ends[:LISTED])
    return Words(en=english, zh=chinese + "等处" * (len(ends) > LISTED))
