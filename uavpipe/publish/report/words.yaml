# Every word of the report, in both languages. {name} is filled in.
# KEY_of_video and KEY_of_mosaic stand for KEY where that is what was counted.

title: {en: Orchard report, zh: 果园测产报告}
title_counts: {en: Fruit count report, zh: 果园计数报告}
taken: {en: "Photographed {when}", zh: "拍摄于 {when}"}
made: {en: "Processed {when}", zh: "处理于 {when}"}

# The answer
yield: {en: Estimated yield of fresh fruit, zh: 鲜果估产}
interval: {en: "90% interval: {range}", zh: "90% 区间：{range}"}
interval_means:
  en: The true figure lies inside a 90% interval nine times in ten. Plan with the interval, not the single figure.
  zh: 90% 区间的意思是：真实值十次中有九次落在这个范围内。安排采收和销售时，请以区间为准。
all_harvested: {en: "Every tree in these totals was harvested, so they have no interval.", zh: 合计中的每株树都已实采，因此没有区间。}
fruit_total: {en: "All fruit, hidden ones too", zh: 果实总数（含被遮挡的）}
fruit_count: {en: Fruit seen, zh: 可见果数}
fruit_visible: {en: Fruit in view, zh: 可见果数（含推算）}
fruit_visible_all: {en: Fruit that photos of all the trees would show, zh: 全园可见果数（推算）}
seen_in_photos: {en: "{n} seen in the photos", zh: "照片中可见 {n} 个"}
seen_in_photos_of_video: {en: "{n} seen in the video", zh: "视频中可见 {n} 个"}
seen_in_photos_of_mosaic: {en: "{n} seen in the orthomosaic", zh: "正射影像中可见 {n} 个"}
per_tree: {en: "{n} a tree, on average", zh: "平均每株 {n} 个"}
trees_counted: {en: Trees counted, zh: 已计数株数}
trees_estimated: {en: "{n} more estimated, not photographed", zh: "另有 {n} 株未拍摄，为推算值"}
trees_uncounted: {en: "{n} without a count", zh: "另有 {n} 株无计数"}
trees_partial: {en: "{n} of them only partly photographed", zh: "其中 {n} 株仅拍到部分树冠"}
trees_excluded: {en: "{n} left out as not the crop", zh: "另有 {n} 株非目标果树，已排除"}
weight: {en: Weight, zh: 重量}
not_known: {en: Not known yet, zh: 暂无法估算}
needs_harvest: {en: It needs a few harvested trees, zh: 需先实采几株样树}
needs_weights: {en: Add a kg column to the harvest table, zh: 请在实采表中增加 kg（公斤）一列}
not_a_yield:
  en: This is a count, not a yield. Leaves hide part of the crop, and only harvested trees can show how much.
  zh: 这只是计数，还不是产量。部分果实被枝叶遮挡，只有实采样树才能知道漏了多少。
totals_of_some:
  en: The totals are of {some} of the {n} trees. The others are left out, not taken as zero.
  zh: 合计仅包含 {n} 株中的 {some} 株。其余的树未计入，并不表示它们没有果。
trees_mapped: {en: Trees mapped, zh: 已定位株数}
inventory:
  en: This is an inventory of crowns, from too high to show fruit. For a yield, draw a sample for close-ups with {command}.
  zh: 这是树冠清单，飞行高度上看不到果实。如需产量，请运行 {command} 抽取样树，再近距离拍摄。
inventory_of_mosaic:
  en: This is an inventory of crowns, from an orthomosaic too coarse to show fruit. For a yield, draw a sample for close-ups with {command}.
  zh: 这是树冠清单，正射影像分辨率太低，看不到果实。如需产量，请运行 {command} 抽取样树，再近距离拍摄。
no_counts:
  en: No tree has a count. That does not mean that they have no fruit.
  zh: 所有树都没有计数，但这不表示树上没有果。
no_trees: {en: "No trees were mapped, so there are only counts for each photo.", zh: 未能定位果树，因此只有每张照片的计数。}
no_trees_of_video: {en: "No trees were mapped, so there are only counts for each keyframe.", zh: 未能定位果树，因此只有每个关键帧的计数。}
no_trees_of_mosaic: {en: "No trees were mapped, so there is no count for each tree.", zh: 未能定位果树，因此没有单株计数。}
no_map: {en: "There is no map, so there is one total and no count for each tree.", zh: 无法成图，因此只有总数，没有单株计数。}
treeless: {en: "In video that is not on the map, each fruit once", zh: 来自未能定位的视频，每个果只计一次}
sightings: {en: Sightings of fruit, zh: 果实检出次数}
sightings_repeat: {en: A fruit in several photos is counted in each, zh: 同一个果出现在多张照片中会重复计入}
sightings_repeat_of_video: {en: A fruit in several keyframes is counted in each, zh: 同一个果出现在多个关键帧中会重复计入}
sightings_repeat_of_mosaic: {en: In the whole orthomosaic, zh: 整幅正射影像}
some_flaws: {en: The flight had faults that may affect these figures., zh: 本次飞行存在一些问题，可能影响上述数字。}
see_flight: {en: See why and what to do, zh: 查看原因和对策}
model_unchecked:
  en: The detector has not been checked on your own photos. Label a few and run {command} before you rely on the counts.
  zh: 识别模型尚未用您自己的照片检验过。采用这些计数之前，请先标注几张照片并运行 {command}。

# Units
t: {en: t, zh: 吨}
kg: {en: kg, zh: 公斤}
t_per_ha: {en: t/ha, zh: 吨/公顷}
kg_per_mu: {en: kg/mu, zh: 公斤/亩}
ha: {en: ha, zh: 公顷}
mu: {en: mu, zh: 亩}

# From counts to kilograms
harvest: {en: From counts to kilograms, zh: 如何得到产量}
harvest_these:
  en: Pick or hand-count these trees, as many as you can, starting with the first.
  zh: 请按顺序采摘（或人工清点）以下样树，株数越多越准。
harvest_some:
  en: Too few trees are counted in full to suggest some. Photograph more, or reuse another flight's calibration.
  zh: 完整计数的树太少，无法推荐样树。请补拍更多的树，或沿用另一次飞行的校准。
harvest_table:
  en: In {file}, beside this report, fill in the column {fruit}, {kg} or both for each {id}.
  zh: 打开本报告所在文件夹中的 {file}，按树号（{id}）在 {fruit} 列填果数，在 {kg} 列填公斤数，至少填一列。
harvest_command: {en: "Run this in that folder. It takes seconds, and makes the report anew:", zh: 在该文件夹中运行以下命令，几秒钟后报告即会更新：}

# The map, and a tree's card
map: {en: Map, zh: 分布图}
map_help:
  en: Drag to move. Pinch, or click and then scroll, to zoom. By keyboard, the arrows move, + and - zoom, and Enter picks the middle tree.
  zh: 拖动可平移；双指捏合，或点击地图后滚动滚轮，可缩放。键盘：方向键平移，+ 和 - 缩放，回车选中中央的树。
needs_script: {en: Open this file in a web browser to see the map and the photos., zh: 请用浏览器打开本文件，以查看地图和照片。}
colour_by: {en: Colour by, zh: 着色依据}
colour_yield_kg: {en: Kilograms a tree, zh: 单株产量（公斤）}
colour_fruit_total: {en: All fruit a tree, zh: 单株总果数}
colour_fruit_visible: {en: Fruit in view a tree, zh: 单株可见果数（含推算）}
colour_fruit_count: {en: Fruit seen a tree, zh: 单株可见果数}
colour_zone: {en: Zone, zh: 分区}
legend_no_count: {en: No count, zh: 无计数}
legend_no_estimate: {en: "Counted, but not calibrated", zh: 已计数，未校准}
legend_partial: {en: Partly photographed, zh: 仅拍到部分树冠}
legend_excluded: {en: Not the crop, zh: 非目标果树}
legend_estimated: {en: "Paler: estimated, not photographed", zh: 浅色：推算值，未拍摄}
zoom_in: {en: Zoom in, zh: 放大}
zoom_out: {en: Zoom out, zh: 缩小}
zoom_all: {en: Show all, zh: 全图}
fill: {en: Fill the crowns, zh: 填充树冠}
find: {en: Find, zh: 查找}
not_found: {en: No tree has that id., zh: 没有这个树号。}
card_hint:
  en: Click a tree, or find it by its id, to see its figures and its photo with the counted fruit marked.
  zh: 点击一株树或输入树号，即可查看它的数据，以及标出已计数果实的照片。
in_photo: {en: "{n} of the tree's {all} counted fruit are in this photo.", zh: "这株树共计数 {all} 个果，其中 {n} 个在这张照片中。"}
in_photo_of_video: {en: "{n} of the tree's {all} counted fruit are in this frame.", zh: "这株树共计数 {all} 个果，其中 {n} 个在这一帧中。"}
in_photo_of_mosaic: {en: "{n} of the tree's {all} counted fruit are in this picture.", zh: "这株树共计数 {all} 个果，其中 {n} 个在这幅图中。"}
no_picture: {en: There is no photo of this tree in the report., zh: 报告中没有这株树的照片。}
marks: {en: Show marks, zh: 显示标记}
enlarge: {en: Enlarge, zh: 放大照片}
close: {en: Close, zh: 关闭}
tree_id: {en: Tree id, zh: 树号}
yield_kg: {en: "Yield, kg", zh: 产量（公斤）}
in_brackets: {en: 90% intervals are in brackets., zh: 括号内为 90% 区间。}
block: {en: Block, zh: 地块}
zone: {en: Zone, zh: 分区}
method: {en: Counted, zh: 计数方法}
estimate: {en: Totals are, zh: 估产依据}
coverage: {en: Crown in view, zh: 树冠覆盖率}
photos: {en: Photos, zh: 照片数}
photos_of_video: {en: Keyframes, zh: 关键帧数}
crown_area_m2: {en: "Crown, m²", zh: 树冠面积（m²）}
height_m: {en: "Height, m", zh: 树高（m）}
mean_diameter_mm: {en: "Mean fruit size, mm", zh: 平均果径（mm）}
fallen_fruit: {en: Fallen fruit, zh: 落果数}
flight: {en: Flight, zh: 架次}
date: {en: Date, zh: 日期}
block.all: {en: Whole orchard, zh: 全园}
zone.low: {en: Low, zh: 低}
zone.middle: {en: Middle, zh: 中}
zone.high: {en: High, zh: 高}
method.triangulated: {en: Matched across photos, zh: 多张照片匹配}
method.close_up: {en: From close-ups of its sides, zh: 多侧近景}
method.best_view: {en: From the best view, zh: 取最佳视角}
method.orthomosaic: {en: In the orthomosaic, zh: 正射影像计数}
method.estimated: {en: "No: estimated from other trees", zh: 未拍摄，由其他树推算}
estimate.harvested: {en: From its own harvest, zh: 本株实采}
estimate.calibrated: {en: Calibrated, zh: 按样树校准}
estimate.estimated: {en: Estimated from other trees, zh: 由其他树推算}
estimate.partial: {en: Scaled up from part of the crown, zh: 由部分树冠推算}
estimate.extrapolated: {en: Beyond the harvested trees' range, zh: 超出样树范围，为外推值}

# Tables
blocks: {en: Blocks, zh: 各地块}
trees: {en: Trees, zh: 株数}
each_tree: {en: Each tree, zh: 单株明细}
counted_of: {en: "{n} counted", zh: "已计数 {n}"}
estimated_of: {en: "{n} estimated", zh: "推算 {n}"}
area: {en: Area, zh: 面积}
surveyed: {en: Surveyed, zh: 已测面积}
yield_short: {en: Yield, zh: 产量}
rates_mean:
  en: Rates are over the surveyed ground. A mu is 1/15 of a hectare.
  zh: 单产按已测面积计算。1 公顷 = 15 亩。
fruit_per_m2: {en: Fruit seen a m², zh: 每平方米可见果数}
visible_per_m2: {en: Fruit in view a m², zh: 每平方米可见果数（含推算）}
more_rows: {en: "And {n} more, in {file}.", zh: "另有 {n} 条，见 {file}。"}
photo_counts: {en: Counts for each photo, zh: 每张照片的计数}
photo_counts_of_video: {en: Counts for each keyframe, zh: 每个关键帧的计数}
photo_counts_of_mosaic: {en: The count, zh: 计数}
photo: {en: Photo, zh: 照片}
photo_of_video: {en: Keyframe, zh: 关键帧}
photo_of_mosaic: {en: Orthomosaic, zh: 正射影像}
not_searched: {en: not searched, zh: 未识别}

# Sizes
sizes: {en: Fruit size, zh: 果实大小}
sizes_say:
  en: Half of the fruit are under {median} mm across, and eight in ten are between {low} and {high} mm.
  zh: 果径中位数为 {median} 毫米，八成果实在 {low} 至 {high} 毫米之间。
sizes_from:
  en: Measured on {n} of the {all} fruit seen. A fruit needs two photos to be measured.
  zh: 在 {all} 个可见果中测得 {n} 个。同一个果至少出现在两张照片中才能测量。
diameter: {en: "Diameter, mm", zh: 果径（毫米）}
share: {en: Share of fruit, zh: 果数占比}
classes: {en: Kinds of fruit, zh: 果实类别}
class: {en: Class, zh: 类别}

# Estimated trees
estimation: {en: Trees that were not photographed, zh: 未拍摄的树}
estimation_says:
  en: "{n} trees are estimated from the {sample} that were counted, by crown size, block and neighbours."
  zh: "有 {n} 株树是按树冠大小、所在地块和邻近的树，由 {sample} 株已计数的树推算的。"
estimation_error:
  en: In cross-validation a single tree is off by {error} on average. Most of that cancels in a block's total.
  zh: 交叉验证中单株平均误差为 {error}，这些误差在地块合计中大多相互抵消。
estimation_parts:
  en: Sampling alone would make the total unsure by ±{sampling}, and calibration alone by ±{calibration}.
  zh: 总量的误差中，仅抽样一项为 ±{sampling}，仅校准一项为 ±{calibration}。
photograph_more: {en: "To narrow the interval, photograph more trees.", zh: 要缩小区间，请多拍摄一些树。}
harvest_more: {en: "To narrow the interval, harvest more trees.", zh: 要缩小区间，请多实采一些样树。}
estimation_needs_chance:
  en: The intervals hold for trees drawn at random. Trees chosen by eye tend to bear more, and no interval shows that.
  zh: 区间只对随机抽取的树成立。凭眼力挑选的树往往结果偏多，这种偏差不会体现在区间中。
unlike_sizes:
  en: "{share} of the estimated trees are larger or smaller than any photographed one, so the totals may be off by more than their intervals. Photograph some of those too."
  zh: "有 {share} 的推算树比所有已拍摄的树都大或都小，总量的偏差可能超出区间。请补拍一些这样的树。"
far_off:
  en: "{share} of the estimated trees stand far from any photographed one, so the totals may be off by more than their intervals. Photograph some of those too."
  zh: "有 {share} 的推算树远离所有已拍摄的树，总量的偏差可能超出区间。请在那些地方补拍一些树。"

# Calibration
calibration: {en: How far to trust it, zh: 估产有多可靠}
calibration_says:
  en: Each dot is a harvested tree of {file}, predicted without its own harvest. The nearer to the line, the better.
  zh: 每个点是 {file} 中的一株样树，其预测值未使用该树自己的实采数据。点离斜线越近，估产越准。
reused:
  en: This calibration was made on another flight. Its intervals hold only if the trees, season and photos are alike.
  zh: 本校准来自另一次飞行。只有树况、季节和拍摄条件相近时，区间才可靠。
target.fruit: {en: Number of fruit, zh: 果数}
target.kg: {en: Kilograms, zh: 重量（公斤）}
harvested: {en: Harvested, zh: 实采值}
predicted: {en: Predicted, zh: 预测值}
fit_error:
  en: A tree is off by {error} on average.
  zh: 单株平均误差 {error}。
fit_trees: {en: "Cross-validated on {n} trees.", zh: "由 {n} 株样树交叉验证得出。"}
ratio_fruit: {en: "{ratio} fruit were harvested for each one seen.", zh: "每 1 个可见果对应实采 {ratio} 个。"}
ratio_kg: {en: "{ratio} g were harvested for each fruit seen.", zh: "每 1 个可见果对应实采 {ratio} 克。"}
terms: {en: "Used beside the count:", zh: 除计数外还参考了：}
term.crown_area: {en: crown size, zh: 树冠大小}
term.views: {en: how often fruit was seen, zh: 果实被拍到的次数}
term.fruit_volume: {en: fruit size, zh: 果实大小}
outliers: {en: "Unlike the others, so check their ids and figures:", zh: 以下样树明显异常，请核对树号和实采数据：}
calibration_notes: {en: Notes on the calibration, zh: 校准说明（英文）}

# The flights of a farm
flights: {en: Flights, zh: 各架次}
flights_say:
  en: A tree is listed under the flight that saw it best or, if none counted it, the one that gave its crown.
  zh: 每株树只归入拍得最好的那个架次；没有计数的树，归入提供其树冠的架次。
role: {en: Used for, zh: 用途}
role.counts: {en: Counts, zh: 计数}
role.crowns: {en: Crowns, zh: 树冠}
role.picked: {en: "Crowns only: after picking", zh: 仅树冠（采摘后拍摄）}
role.earlier: {en: "Crowns only: an earlier season", zh: 仅树冠（往季拍摄）}
moved_m: {en: "Moved, m", zh: 平移（m）}

# The flight
quality: {en: The flight, zh: 飞行质量}
photos_all: {en: Photos, zh: 照片总数}
photos_all_of_video: {en: Keyframes of the video, zh: 视频关键帧数}
photos_mapped: {en: On the map, zh: 已定位}
photos_skipped: {en: Skipped, zh: 已跳过}
no_flaws: {en: The checks found nothing wrong with this flight., zh: 各项检查均未发现问题。}
remedy: {en: "What to do:", zh: 建议：}
and_more: {en: "and {n} more", zh: "及另外 {n} 张"}
skipped: {en: Skipped photos, zh: 跳过的照片}
skipped_of_video: {en: Skipped parts of the video, zh: 跳过的视频片段}
skipped_of_mosaic: {en: Skipped parts of the orthomosaic, zh: 正射影像中跳过的部分}
skipped_remedy:
  en: Copy them from the card again and run again, or fly that part anew.
  zh: 请从存储卡重新拷贝后再运行一次，或补飞这一部分。
remarks: {en: Photos used only in part, zh: 未能充分利用的照片（原因为英文）}
remarks_of_video: {en: Keyframes used only in part, zh: 未能充分利用的关键帧（原因为英文）}
remarks_of_mosaic: {en: Skipped parts of the orthomosaic, zh: 正射影像中跳过的部分（原因为英文）}
notes: {en: Notes from the run, zh: 运行记录（英文）}
made_by: {en: "Made by uavpipe {version}", zh: "由 uavpipe {version} 生成"}
model: {en: "Detector: {name}", zh: "识别模型：{name}"}
files: {en: "Every figure for each tree is in trees.csv and yield.gpkg.", zh: 每株树的完整数据见 trees.csv 和 yield.gpkg。}

# A batch's index
index.title: {en: All flights, zh: 全部架次}
index.updated: {en: "Last changed {when}", zh: "最后更新于 {when}"}
index.stopped: {en: "The last batch stopped early:", zh: 上一批处理提前终止：}
index.status: {en: Status, zh: 状态}
index.done: {en: Counted, zh: 已完成}
index.failed: {en: Failed, zh: 失败}
index.waiting: {en: Waiting, zh: 等待中}
index.counting: {en: Being counted, zh: 处理中}
index.empty: {en: Empty, zh: 无照片}
index.archived: {en: Left the inbox, zh: 已移出收件夹}
index.yield_kg: {en: "Yield, kg (90% interval)", zh: 估产（公斤，90% 区间）}
index.skipped: {en: "{n} more skipped", zh: "另跳过 {n} 张"}
index.outdated: {en: The figures and the report are those of an earlier count., zh: 以上数字和报告来自之前的一次计数。}
index.footer:
  en: "A flight's name opens its report. Fruit seen is not a yield: kilograms need a few harvested trees. As a table:"
  zh: 点击架次名称可打开报告。可见果数不是产量，估产需先实采几株样树。表格文件：
